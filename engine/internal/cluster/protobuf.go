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
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/store/model"
)

// protobufMagic starts every answer that the API server has encoded as protobuf.
const protobufMagic = "k8s\x00"

// These field numbers are from the generated.proto files of k8s.io/apimachinery.
const (
	envelopeType, envelopeContent     = 1, 2
	typeKind                          = 2
	listMetadata, listItem            = 1, 2
	listResourceVersion, listContinue = 2, 3
	itemMetadata                      = 1
	objectName, objectNamespace       = 1, 3
	objectUID, objectResourceVersion  = 5, 6
)

// addProtobufPage holds only one object's metadata in memory at a time.
func (l *listing) addProtobufPage(page *bufio.Reader) (next string, err error) {
	var p protobufReader
	isList, hasContent := false, false
	err = eachStreamedField(page, func(number protowire.Number, value io.Reader) error {
		switch number {
		case envelopeType:
			isList = string(p.fields(p.readAll(value))[typeKind]) == "PartialObjectMetadataList"
		case envelopeContent:
			hasContent = true
			next, err = l.addProtobufList(&p, bufio.NewReader(value))
			return err
		}
		return nil
	})
	if err = cmp.Or(err, p.err); err != nil {
		return "", err
	}
	if !isList || !hasContent {
		return "", errNotAList
	}
	return next, nil
}

func (l *listing) addProtobufList(p *protobufReader, list *bufio.Reader) (next string, err error) {
	err = eachStreamedField(list, func(number protowire.Number, value io.Reader) error {
		switch fields := p.fields(p.readAll(value)); number {
		case listMetadata:
			l.resourceVersion, next = string(fields[listResourceVersion]), string(fields[listContinue])
		case listItem:
			return cmp.Or(l.addProtobufObject(p.fields(fields[itemMetadata])), p.err)
		}
		return p.err
	})
	return next, err
}

func (l *listing) addProtobufObject(meta protobufFields) error {
	name := types.NamespacedName{Namespace: string(meta[objectNamespace]), Name: string(meta[objectName])}
	version := model.LiveVersion{UID: string(meta[objectUID]), ResourceVersion: string(meta[objectResourceVersion])}
	return l.add(name, version)
}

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
