package cluster

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// eachStreamedField visits the fields of a message that has only strings and nested messages, as an envelope and a
// list do. It fails if the stream ends inside a field.
func eachStreamedField(message *bufio.Reader, visit func(protowire.Number, io.Reader) error) error {
	value := &io.LimitedReader{R: message}
	for {
		tag, err := binary.ReadUvarint(message)
		if errors.Is(err, io.EOF) {
			return nil
		}
		length, lengthErr := binary.ReadUvarint(message)
		if err := cmp.Or(err, lengthErr); err != nil {
			return err
		}
		number, wireType := protowire.DecodeTag(tag)
		if wireType != protowire.BytesType || length > math.MaxInt32 {
			return errNotAList
		}

		value.N = int64(length)
		if err := visit(number, value); err != nil {
			return err
		}
		if _, err := message.Discard(int(value.N)); err != nil {
			return err
		}
	}
}

// protobufFields holds the strings and nested messages of one message by their numbers, up to the highest in use.
type protobufFields [objectResourceVersion + 1][]byte

// protobufReader takes small messages apart. It keeps its first error.
type protobufReader struct {
	buffer bytes.Buffer
	err    error
}

// readAll returns a message, which is valid until the next call.
func (p *protobufReader) readAll(message io.Reader) []byte {
	p.buffer.Reset()
	_, err := p.buffer.ReadFrom(message)
	p.err = cmp.Or(p.err, err)
	return p.buffer.Bytes()
}

func (p *protobufReader) fields(message []byte) (fields protobufFields) {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			p.err = cmp.Or(p.err, errNotAList)
			break
		}
		if wireType == protowire.BytesType && int(number) < len(fields) {
			_, _, tagLength := protowire.ConsumeTag(message)
			fields[number], _ = protowire.ConsumeBytes(message[tagLength:])
		}
		message = message[length:]
	}
	return fields
}
