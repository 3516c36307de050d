package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/reckon-cd/reckon/store/model"
)

// A poll needs four short fields of each object. client-go's metadata client would decode all the metadata, of which
// managedFields is the most, and that would be most of what an idle daemon allocates. So reckon reads the pages itself.

// acceptMetadataList asks for metadata alone. The last choice is for an aggregated API that cannot leave the rest out.
const acceptMetadataList = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," +
	"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

// pageBufferSize is how much of a page is read at once. HTTP/2 acknowledges each read with a packet of its own.
const pageBufferSize = 16 << 10

var errNotAList = errors.New("the answer is not a list of Kubernetes objects")

// readPage adds one page of a list to l. It takes and returns the token that continues the list, which is empty for
// the first page and after the last.
func (c *Conn) readPage(ctx context.Context, s Scope, token string, l *listing) (next string, err error) {
	next, err = c.streamPage(ctx, s, token, l)
	// client-go tries other reads again after a broken connection, but not one that is streamed.
	if !utilnet.IsConnectionReset(err) && !utilnet.IsProbableEOF(err) && !utilnet.IsHTTP2ConnectionLost(err) {
		return next, err
	}
	if token == "" {
		// The first page will now be of a later moment.
		clear(l.versions)
	}
	return c.streamPage(ctx, s, token, l)
}

func (c *Conn) streamPage(ctx context.Context, s Scope, token string, l *listing) (next string, err error) {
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
	page := bufio.NewReaderSize(body, pageBufferSize)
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
		if err := l.add(name, model.LiveVersion{UID: meta.UID, ResourceVersion: meta.ResourceVersion}); err != nil {
			return "", err
		}
	}
	l.resourceVersion = list.Metadata.ResourceVersion
	return list.Metadata.Continue, nil
}

// add notes one object. An item with no name could be any, so a list that has one proves no absence.
func (l *listing) add(name types.NamespacedName, version model.LiveVersion) error {
	if name.Name == "" {
		return errNotAList
	}
	l.versions[name] = version
	return nil
}
