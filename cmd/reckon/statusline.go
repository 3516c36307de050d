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
	// Work that ends within quietFor shows no progress at all.
	quietFor   = 300 * time.Millisecond
	redrawEach = 100 * time.Millisecond
	eraseLine  = "\r\x1b[K"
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
	if s.text = text; s.timer == nil && !s.ended {
		s.timer = time.AfterFunc(quietFor, s.draw)
	}
}

func (s *statusLine) draw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	line := []rune(fmt.Sprintf("[%s] %s", view.Span(time.Since(s.started).Truncate(time.Second)), view.Clean(s.text)))
	// A line that wrapped could not be erased.
	if width, _, err := term.GetSize(int(s.terminal.Fd())); err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprint(s.terminal, eraseLine+string(line))
	s.drawn = true
	s.timer.Reset(redrawEach)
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
func (s *statusLine) around(out io.Writer) io.Writer { return erasing{s, out} }

type erasing struct {
	line *statusLine
	out  io.Writer
}

func (e erasing) Write(p []byte) (int, error) {
	e.line.mu.Lock()
	defer e.line.mu.Unlock()
	e.line.erase()
	return e.out.Write(p)
}
