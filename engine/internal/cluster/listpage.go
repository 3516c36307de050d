package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/store/model"
)

// A poll needs four short fields of each object. client-go's metadata client would decode all the metadata, of which
// managedFields is the most, and that would be most of what an idle daemon allocates. So reckon reads the pages itself.

// acceptMetadataList asks for metadata alone. The last choice is for an aggregated API that cannot leave the rest out.
const acceptMetadataList = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," +
	"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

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

var errNotAList = errors.New("the answer is not a list of Kubernetes objects")

var pageBuffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// readPage adds one page of a list to l. It takes and returns the token that continues the list, which is empty for
// the first page and after the last.
func (c *Conn) readPage(ctx context.Context, s Scope, token string, l *listing) (next string, err error) {
	request := c.rest.Get().AbsPath(apiPath(s.Resource.GroupVersion())).Resource(s.Resource.Resource).
		NamespaceIfScoped(s.Namespace, s.Namespace != "").
		Param("limit", strconv.Itoa(metadataPageSize)).SetHeader("Accept", acceptMetadataList)
	if s.Selector != "" {
		request.Param("labelSelector", s.Selector)
	}
	if token != "" {
		request.Param("continue", token)
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return "", err
	}
	defer body.Close()

	page, _ := pageBuffers.Get().(*bytes.Buffer)
	defer pageBuffers.Put(page)
	page.Reset()
	if _, err := page.ReadFrom(body); err != nil {
		return "", err
	}
	return l.addPage(page.Bytes())
}

// addPage takes a page in either encoding. It keeps no reference to the page.
func (l *listing) addPage(page []byte) (next string, err error) {
	if envelope, isProtobuf := bytes.CutPrefix(page, []byte(protobufMagic)); isProtobuf {
		return l.addProtobufPage(envelope)
	}
	return l.addJSONPage(page)
}

func (l *listing) addJSONPage(page []byte) (next string, err error) {
	var list struct {
		Kind     string
		Metadata struct{ ResourceVersion, Continue string }
		Items    []struct {
			Metadata struct{ Name, Namespace, UID, ResourceVersion string }
		}
	}
	if err := json.Unmarshal(page, &list); err != nil || !strings.HasSuffix(list.Kind, "List") {
		return "", errNotAList
	}
	for _, item := range list.Items {
		meta := item.Metadata
		name := types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}
		l.versions[name] = model.LiveVersion{UID: meta.UID, ResourceVersion: meta.ResourceVersion}
	}
	l.resourceVersion = list.Metadata.ResourceVersion
	return list.Metadata.Continue, nil
}

func (l *listing) addProtobufPage(data []byte) (next string, err error) {
	var p protobufReader
	envelope := p.fields(data)
	kind := p.fields(envelope[envelopeType])[typeKind]

	var metadata protobufFields
	p.eachField(envelope[envelopeContent], func(number protowire.Number, value []byte) {
		switch number {
		case listMetadata:
			metadata = p.fields(value)
		case listItem:
			l.addObject(p.fields(p.fields(value)[itemMetadata]))
		}
	})
	if p.malformed || envelope[envelopeContent] == nil || string(kind) != "PartialObjectMetadataList" {
		return "", errNotAList
	}
	l.resourceVersion = string(metadata[listResourceVersion])
	return string(metadata[listContinue]), nil
}

func (l *listing) addObject(meta protobufFields) {
	name := types.NamespacedName{Namespace: string(meta[objectNamespace]), Name: string(meta[objectName])}
	l.versions[name] = model.LiveVersion{
		UID: string(meta[objectUID]), ResourceVersion: string(meta[objectResourceVersion]),
	}
}

// protobufFields holds the strings and nested messages of one message by their numbers, up to the highest in use.
type protobufFields [objectResourceVersion + 1][]byte

// protobufReader takes messages apart, and notes whether any of them was malformed.
type protobufReader struct{ malformed bool }

func (p *protobufReader) fields(message []byte) (fields protobufFields) {
	p.eachField(message, func(number protowire.Number, value []byte) {
		if int(number) < len(fields) {
			fields[number] = value
		}
	})
	return fields
}

// eachField visits the strings and nested messages of a message, and skips its numbers.
func (p *protobufReader) eachField(message []byte, visit func(protowire.Number, []byte)) {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			p.malformed = true
			return
		}
		if wireType == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagLength:])
			visit(number, value)
		}
		message = message[length:]
	}
}
