package hub

import (
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
)

// A frame is a report as it travels: frameMark, the site's public key, a signature, and the report as gzipped JSON.
// The signature is of the mark and the gzipped report.

const (
	frameMark       = "reckon1\n"
	frameHeaderSize = len(frameMark) + ed25519.PublicKeySize + ed25519.SignatureSize
	maxFrameSize    = 1 << 20
	// maxWeight bounds the memory that a report takes once it is decoded. See weigh.
	maxWeight = 2 << 20
)

var (
	errNotAFrame    = errors.New("it is not a report of a reckon site, or is one from a newer release")
	errBadSignature = errors.New("its signature does not match, so it has been altered or damaged")
	errTooLarge     = fmt.Errorf("it is over the limit of %d MiB, or %d MiB unpacked", maxFrameSize>>20, maxWeight>>20)
)

// weigh is the length of some JSON, with a surcharge for each value in it.
// Length alone would not do, since the two bytes "0," can decode to a struct of hundreds.
func weigh(text []byte) int {
	const perValue = 32
	return len(text) + perValue*bytes.Count(text, []byte(","))
}

// weightOf weighs a value's JSON. A value that cannot be encoded weighs nothing, and fails when it is sealed.
func weightOf[T any](value T) int {
	text, _ := json.Marshal(value)
	return weigh(text)
}

// compressors spares an allocation of about a megabyte for each report of a backlog.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// seal encodes and signs a report.
func seal(report Report, key ed25519.PrivateKey) ([]byte, error) {
	var packed bytes.Buffer
	compressor, _ := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	if err := errors.Join(json.NewEncoder(compressor).Encode(report), compressor.Close()); err != nil {
		return nil, fmt.Errorf("encode the report: %w", err)
	}
	return sign(packed.Bytes(), key), nil
}

func sign(packed []byte, key ed25519.PrivateKey) []byte {
	return slices.Concat([]byte(frameMark), publicKey(key), ed25519.Sign(key, signedPart(packed)), packed)
}

func signedPart(packed []byte) []byte { return slices.Concat([]byte(frameMark), packed) }

// signedReport is a report with the key that has signed it.
type signedReport struct {
	Report
	key ed25519.PublicKey
}

// unseal checks a frame's signature, and then decodes and checks its report.
func unseal(frame []byte) (signedReport, error) {
	if len(frame) < frameHeaderSize || !bytes.HasPrefix(frame, []byte(frameMark)) {
		return signedReport{}, errNotAFrame
	}
	key := ed25519.PublicKey(slices.Clone(frame[len(frameMark):][:ed25519.PublicKeySize]))
	signature := frame[frameHeaderSize-ed25519.SignatureSize : frameHeaderSize]
	packed := frame[frameHeaderSize:]
	if !ed25519.Verify(key, signedPart(packed), signature) {
		return signedReport{}, errBadSignature
	}

	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return signedReport{}, errNotAFrame
	}
	text, err := io.ReadAll(io.LimitReader(unpacker, maxWeight+1))
	if err != nil {
		return signedReport{}, errNotAFrame
	}
	report, err := decodeReport(text)
	return signedReport{Report: report, key: key}, err
}

// withoutNUL replaces the one character that PostgreSQL cannot store. A container's message may hold it, and would
// otherwise stop the site's reports for good. The first pair keeps an escaped backslash from starting a match.
var withoutNUL = strings.NewReplacer(`\\`, `\\`, `\u0000`, `\ufffd`)

func decodeReport(text []byte) (report Report, err error) {
	if weigh(text) > maxWeight {
		return report, errTooLarge
	}
	storable := withoutNUL.Replace(strings.ToValidUTF8(string(text), "\ufffd"))
	if err := json.Unmarshal([]byte(storable), &report); err != nil {
		return report, fmt.Errorf("it is malformed: %w", err)
	}
	if err := report.check(); err != nil {
		return report, fmt.Errorf("it is malformed: %w", err)
	}
	return report, nil
}
