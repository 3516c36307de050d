package store

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"io"
	"sync"
)

// A delta says how to make a text from a base. It holds the lengths of the start and the end that the two share, as
// varints, and then the part between. If that part is long, it is deflated with the base's as the dictionary.
// A whole text is a delta from nothing.
const (
	plainMiddle = iota
	deflatedMiddle
)

// longMiddle is the length from which the part between is worth deflating.
const longMiddle = 96

var errBadDelta = errors.New("a stored manifest is unreadable; the database may be damaged")

func makeDelta(base, text []byte) ([]byte, error) {
	shortest := min(len(base), len(text))
	start, end := 0, 0
	for start < shortest && base[start] == text[start] {
		start++
	}
	for start+end < shortest && base[len(base)-1-end] == text[len(text)-1-end] {
		end++
	}
	delta := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(start)), uint64(end))

	middle := text[start : len(text)-end]
	if len(middle) < longMiddle {
		return append(append(delta, plainMiddle), middle...), nil
	}
	packed := bytes.NewBuffer(append(delta, deflatedMiddle))
	err := deflateWith(packed, middle, base[start:len(base)-end])
	return packed.Bytes(), err
}

// fastCompressors are for texts with no dictionary, of which a first sync brings many.
var fastCompressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
	return w
}}

func deflateWith(out io.Writer, text, dictionary []byte) error {
	var w *flate.Writer
	if len(dictionary) == 0 {
		w, _ = fastCompressors.Get().(*flate.Writer)
		defer fastCompressors.Put(w)
		w.Reset(out)
	} else {
		w, _ = flate.NewWriterDict(out, flate.BestCompression, dictionary) // The level is valid.
	}
	_, err := w.Write(text)
	return errors.Join(err, w.Close())
}

func applyDelta(base, delta []byte) ([]byte, error) {
	in := bytes.NewReader(delta)
	start, startErr := binary.ReadUvarint(in)
	end, endErr := binary.ReadUvarint(in)
	form, formErr := in.ReadByte()
	length := uint64(len(base))
	if errors.Join(startErr, endErr, formErr) != nil || start > length || end > length-start {
		return nil, errBadDelta
	}

	var middle io.Reader = in
	if form == deflatedMiddle {
		middle = flate.NewReaderDict(in, base[start:length-end])
	}
	text, err := io.ReadAll(io.MultiReader(bytes.NewReader(base[:start]), middle, bytes.NewReader(base[length-end:])))
	if err != nil {
		return nil, errBadDelta
	}
	return text, nil
}
