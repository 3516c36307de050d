package cluster

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

// encodedPages returns one page of two objects as the API server's own encoders write it, by media type.
func encodedPages(t testing.TB) map[string][]byte {
	list := &metav1.PartialObjectMetadataList{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadataList"},
		ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "more", RemainingItemCount: new(int64(3))},
		Items: []metav1.PartialObjectMetadata{
			{ObjectMeta: metav1.ObjectMeta{
				Name: "till", Namespace: "shop", UID: "u1", ResourceVersion: "7", Generation: 4,
				Labels:          map[string]string{"name": "other"},
				OwnerReferences: []metav1.OwnerReference{{Name: "owner", UID: "u9"}},
			}},
			{ObjectMeta: metav1.ObjectMeta{Name: "everywhere", UID: "u2", ResourceVersion: "8"}},
		},
	}
	var binary bytes.Buffer
	scheme := runtime.NewScheme()
	check.OK(t, protobuf.NewSerializer(scheme, scheme).Encode(list, &binary))
	return map[string][]byte{"protobuf": binary.Bytes(), "JSON": check.Must(json.Marshal(list))(t)}
}

func emptyListing() *listing { return &listing{versions: map[types.NamespacedName]model.LiveVersion{}} }

func TestAPageReadsTheSameInBothEncodings(t *testing.T) {
	for encoding, page := range encodedPages(t) {
		l := emptyListing()
		next := check.Must(l.addPage(bytes.NewReader(page)))(t)
		check.Equal(t, encoding+": the token", next, "more")
		check.Equal(t, encoding+": the list's version", l.resourceVersion, "9")
		check.Equal(t, encoding+": the objects", l.versions, map[types.NamespacedName]model.LiveVersion{
			{Namespace: "shop", Name: "till"}: {UID: "u1", ResourceVersion: "7"},
			{Name: "everywhere"}:              {UID: "u2", ResourceVersion: "8"},
		})
	}
}

func TestRule3APageThatIsCutShortLosesNoObject(t *testing.T) {
	for encoding, page := range encodedPages(t) {
		for length := range page {
			l := emptyListing()
			_, err := l.addPage(bytes.NewReader(page[:length]))
			// A protobuf page ends with two empty fields, and is whole without them.
			if err == nil && (len(l.versions) != 2 || length < len(page)-4) {
				t.Errorf("%s: the first %d bytes pass for a page of %d objects", encoding, length, len(l.versions))
			}
		}
	}
}

func TestRule3WhatIsNoListIsNotAnEmptyOne(t *testing.T) {
	for _, page := range []string{
		"", "{}", "null", `{"kind": "Status"}`, "<html>Sign in</html>", protobufMagic,
		`{"kind": "PodList", "items": [{}]}`,
	} {
		_, err := emptyListing().addPage(strings.NewReader(page))
		check.Fails(t, err, "not a list")
	}
}

func FuzzListPage(f *testing.F) {
	for _, page := range encodedPages(f) {
		f.Add(page)
	}
	scheme := runtime.NewScheme()
	reference := protobuf.NewSerializer(scheme, scheme)
	f.Fuzz(func(t *testing.T, page []byte) {
		l := emptyListing()
		_, err := l.addPage(bytes.NewReader(page))
		var list metav1.PartialObjectMetadataList
		if _, _, unreadable := reference.Decode(page, nil, &list); err != nil || unreadable != nil {
			return
		}
		for _, item := range list.Items {
			if _, listed := l.versions[types.NamespacedName{Namespace: item.Namespace, Name: item.Name}]; !listed {
				t.Errorf("apimachinery reads %s/%s from a page, and reckon does not", item.Namespace, item.Name)
			}
		}
	})
}
