package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/view"
)

const (
	// Work that ends within progressDelay shows no progress at all.
	progressDelay  = 300 * time.Millisecond
	redrawInterval = 100 * time.Millisecond
	eraseLine      = "\r\x1b[K"
)

// statusLine keeps one line of progress at the bottom of a terminal. Elsewhere it shows nothing.
type statusLine struct {
	terminal *os.File

	mu      sync.Mutex
	text    string
	started time.Time
	timer   *time.Timer
	drawn   bool
	ended   bool
}

func newStatusLine(stderr *os.File) *statusLine {
	return &statusLine{terminal: stderr, started: time.Now(), ended: !isTerminal(stderr)}
}

func (s *statusLine) show(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = text
	if s.timer == nil && !s.ended {
		s.timer = time.AfterFunc(progressDelay, s.draw)
	}
}

func (s *statusLine) draw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}

	elapsed := time.Since(s.started).Truncate(time.Second)
	line := []rune(fmt.Sprintf("[%s] %s", view.Span(elapsed), view.Clean(s.text)))
	// A line that wrapped could not be erased.
	if width, _, err := term.GetSize(int(s.terminal.Fd())); err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(s.terminal, eraseLine+string(line))
	s.drawn = true
	s.timer.Reset(redrawInterval)
}

func (s *statusLine) erase() {
	if s.drawn {
		fmt.Fprint(s.terminal, eraseLine)
		s.drawn = false
	}
}

func (s *statusLine) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	s.ended = true
}

// around returns a writer to out that first takes the line out of the way.
func (s *statusLine) around(out io.Writer) io.Writer { return erasingWriter{line: s, out: out} }

type erasingWriter struct {
	line *statusLine
	out  io.Writer
}

func (e erasingWriter) Write(p []byte) (int, error) {
	e.line.mu.Lock()
	defer e.line.mu.Unlock()
	e.line.erase()
	return e.out.Write(p)
}
