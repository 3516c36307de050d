package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"github.com/reckon-cd/reckon/store/model"
)

// go-git speaks only version 0 of git's protocol, in which a server starts each exchange with all its refs. With
// 2,000 tags that is 130 KB at every poll. In version 2 the client names the refs that it wants. This file has the two
// commands of that version which reckon needs, as gitprotocol-v2(5) describes them.

const (
	// askForV2 is the value of the header Git-Protocol, and of the variable GIT_PROTOCOL over SSH.
	askForV2 = "version=2"

	lengthDigits = 4
	// These packets have no content. The first ends a message, and the second a part of one.
	flushPacket, delimiterPacket = "0000", "0001"
)

var errNotGit = errors.New("the answer is not in git's protocol")

// v2Server is a server that speaks version 2.
type v2Server struct {
	// canBeShallow is set if it can leave out history.
	canBeShallow bool
	send         sender
}

// sender makes one request, and hands its response to receive.
type sender func(ctx context.Context, request []byte, receive func(*bufio.Reader) error) error

// greetsInV2 reports whether a server has begun to answer in version 2. It consumes nothing.
func greetsInV2(r *bufio.Reader) bool {
	// Some servers begin with the name of the service, as in version 0.
	const service = "001e# service=git-upload-pack\n" + flushPacket
	startsWith := func(text string) bool {
		// A stream that is too short is reported by whoever reads it.
		start, _ := r.Peek(len(text))
		return string(start) == text
	}
	offset := 0
	if startsWith(service[:lengthDigits]) && startsWith(service) {
		offset = len(service)
	}
	// An empty repository of version 0 sends only this packet, and then waits.
	if offset == 0 && startsWith(flushPacket) {
		return false
	}
	start, _ := r.Peek(offset + lengthDigits + len("version 2"))
	return bytes.HasSuffix(start, []byte("version 2"))
}

// readGreeting reads what a server offers. The result has no send yet.
func readGreeting(r *bufio.Reader) (*v2Server, error) {
	lines, err := readLines(r)
	if err == nil && !slices.Contains(lines, "version 2") {
		lines, err = readLines(r)
	}
	server := &v2Server{}
	for _, line := range lines {
		switch name, value, _ := strings.Cut(line, "="); {
		case name == "fetch":
			server.canBeShallow = slices.Contains(strings.Fields(value), "shallow")
		case name == "object-format" && value != "sha1":
			return nil, explainedf("the repository has the object format %s, and reckon reads only SHA-1", value)
		}
	}
	return server, err
}

// readLine reads one packet of text. At the end of a message or of a part, it returns that packet itself.
func readLine(r *bufio.Reader) (string, error) {
	header := make([]byte, lengthDigits)
	if _, err := io.ReadFull(r, header); err != nil {
		return "", noEOF(err)
	}
	if text := string(header); text == flushPacket || text == delimiterPacket {
		return text, nil
	}
	length, err := strconv.ParseUint(string(header), 16, 16)
	if err != nil || length < lengthDigits {
		return "", errNotGit
	}
	content := make([]byte, length-lengthDigits)
	if _, err := io.ReadFull(r, content); err != nil {
		return "", noEOF(err)
	}

	line := strings.TrimSuffix(string(content), "\n")
	if refusal, isRefusal := strings.CutPrefix(line, "ERR "); isRefusal {
		return "", explainedf("the server said %q; check repoURL and targetRevision", model.Clip(refusal))
	}
	return line, nil
}

// noEOF keeps a response that was cut short from passing for a complete one.
func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// readLines reads to the end of a message.
func readLines(r *bufio.Reader) (lines []string, err error) {
	for {
		line, err := readLine(r)
		if err != nil || line == flushPacket {
			return lines, err
		}
		lines = append(lines, line)
	}
}

func encodeCommand(command string, arguments []string) []byte {
	packet := func(request []byte, line string) []byte {
		return fmt.Appendf(request, "%04x%s\n", lengthDigits+len(line)+1, line)
	}
	request := append(packet(nil, "command="+command), delimiterPacket...)
	for _, argument := range arguments {
		request = packet(request, argument)
	}
	return append(request, flushPacket...)
}

// list asks for the refs whose names start with one of some prefixes, or with none for all.
func (s *v2Server) list(ctx context.Context, prefixes []string) (*listing, error) {
	arguments := []string{"peel"}
	for _, prefix := range prefixes {
		arguments = append(arguments, "ref-prefix "+prefix)
	}
	var lines []string
	err := s.send(ctx, encodeCommand("ls-refs", arguments), func(r *bufio.Reader) (err error) {
		lines, err = readLines(r)
		return err
	})
	if err != nil {
		return nil, err
	}

	l := &listing{refs: refs{}, prefixes: prefixes, v2: s}
	for _, line := range lines {
		fields := strings.Fields(line)
		if len(fields) < 2 || !fullSHA.MatchString(fields[0]) {
			return nil, errNotGit
		}
		t := tipAt(plumbing.NewHash(fields[0]))
		if commit, isAnnotated := strings.CutPrefix(fields[len(fields)-1], "peeled:"); isAnnotated {
			t.commit = plumbing.NewHash(commit)
		}
		l.refs[fields[1]] = t
	}
	if len(l.refs) == 0 && len(prefixes) == 0 {
		return nil, packp.ErrEmptyAdvRefs
	}
	return l, nil
}

// supports answers for the capabilities of version 0 that a fetch asks about.
func (s *v2Server) supports(c capability.Capability) bool {
	// In version 2 a client may always ask for a commit that no ref names.
	return c == capability.AllowReachableSHA1InWant || c == capability.DeepenSince && s.canBeShallow
}

// fetch hands a pack to receive.
func (s *v2Server) fetch(ctx context.Context, spec fetchSpec, receive packReceiver) error {
	return s.send(ctx, encodeCommand("fetch", s.fetchArguments(spec)), func(r *bufio.Reader) error {
		// The parts before the pack say which commits are shallow, which the mirror does not need to know.
		for {
			switch line, err := readLine(r); {
			case err != nil:
				return err
			case line == flushPacket:
				return errNotGit
			case line == "packfile":
				return receive(sideband.NewDemuxer(sideband.Sideband64k, r))
			}
		}
	})
}

func (s *v2Server) fetchArguments(spec fetchSpec) []string {
	arguments := []string{"no-progress", "ofs-delta"}
	if spec.thin() {
		arguments = append(arguments, "thin-pack")
	}
	add := func(keyword string, hashes []plumbing.Hash) {
		for _, hash := range hashes {
			arguments = append(arguments, keyword+" "+hash.String())
		}
	}
	add("want", spec.wants)
	add("have", spec.haves)

	if spec.depth != nil && s.canBeShallow {
		// As in version 0, it is always safe to call a commit shallow.
		add("shallow", spec.haves)
		switch depth := spec.depth.(type) {
		case packp.DepthSince:
			arguments = append(arguments, fmt.Sprint("deepen-since ", time.Time(depth).Unix()))
		case packp.DepthCommits:
			arguments = append(arguments, fmt.Sprint("deepen ", int(depth)))
		}
	}
	return append(arguments, "done")
}
