package cluster

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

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
	return l.addPage(body)
}

// addPage reads a page in either encoding.
func (l *listing) addPage(body io.Reader) (next string, err error) {
	page := bufio.NewReader(body)
	start, err := page.Peek(len(protobufMagic))
	switch {
	case errors.Is(err, io.EOF):
		return "", errNotAList
	case err != nil:
		return "", err
	case string(start) != protobufMagic:
		return l.addJSONPage(page)
	}
	_, _ = page.Discard(len(protobufMagic)) // They have been peeked at.
	return l.addProtobufPage(page)
}

func (l *listing) addJSONPage(page io.Reader) (next string, err error) {
	var list struct {
		Kind     string
		Metadata struct{ ResourceVersion, Continue string }
		Items    []struct {
			Metadata struct{ Name, Namespace, UID, ResourceVersion string }
		}
	}
	data, err := io.ReadAll(page)
	if err != nil {
		return "", err
	}
	if err := json.Unmarshal(data, &list); err != nil || !strings.HasSuffix(list.Kind, "List") {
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
			l.addObject(p.fields(fields[itemMetadata]))
		}
		return p.err
	})
	return next, err
}

func (l *listing) addObject(meta protobufFields) {
	name := types.NamespacedName{Namespace: string(meta[objectNamespace]), Name: string(meta[objectName])}
	l.versions[name] = model.LiveVersion{
		UID: string(meta[objectUID]), ResourceVersion: string(meta[objectResourceVersion]),
	}
}
