package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
)

// busyboxLayer returns an image layer with the machine's busybox, a link for each of its programs, and /tmp.
var busyboxLayer = sync.OnceValues(func() ([]byte, error) {
	program, err := readStaticBusybox()
	if err != nil {
		return nil, err
	}
	names, err := exec.CommandContext(context.Background(), "busybox", "--list").Output()
	if err != nil {
		return nil, fmt.Errorf("list the programs of busybox: %w", err)
	}

	entries := []*tar.Header{{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}}
	for name := range strings.FieldsSeq(string(names)) {
		if name != "busybox" {
			entries = append(entries, &tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + name, Linkname: "busybox"})
		}
	}
	return tarOf(Files{"bin/busybox": string(program)}, entries...)
})

// readStaticBusybox refuses a busybox that needs a C library, because an image has none.
func readStaticBusybox() ([]byte, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, fmt.Errorf("%w: install Debian's busybox-static: %w", ErrMissing, err)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if file.Section(".interp") != nil {
		return nil, fmt.Errorf("%w: %s is not a static program; install Debian's busybox-static", ErrMissing, path)
	}
	return program, nil
}
