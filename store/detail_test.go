package store

import (
	"hash/crc32"
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestTheDictionaryNeverChanges(t *testing.T) {
	check.Equal(t, "its checksum", crc32.ChecksumIEEE([]byte(dictionary)), 0x73e310ed)
}

func TestADetailReadsBack(t *testing.T) {
	image := model.FieldDiff{Path: "spec.template.spec.containers[name=till].image", Live: []byte(`"till:2"`)}
	tests := map[string]detail{
		"an empty one":              {},
		"one too short to compress": {Message: "x"},
		"one that is compressed":    {Message: "pods are being updated", Fields: []model.FieldDiff{image, image}},
	}
	for name, want := range tests {
		var got detail
		check.OK(t, got.Scan(check.Must(want.encode())(t)))
		check.Equal(t, name, got, want)
	}
	check.Fails(t, new(detail).Scan([]byte(`["message", "path"]`)), "unreadable")
}
