package model

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestCovers(t *testing.T) {
	tests := map[string]struct {
		fault FeedFault
		want  bool
	}{
		"a fault in all namespaces":         {fault: FeedFault{}, want: true},
		"a fault in this namespace":         {fault: FeedFault{Namespace: "shop"}, want: true},
		"a fault in another":                {fault: FeedFault{Namespace: "signs"}},
		"another Upsync has this namespace": {fault: FeedFault{Spared: []string{"shop"}}},
		"another Upsync has all":            {fault: FeedFault{Namespace: "shop", Spared: []string{""}}},
	}
	for name, tt := range tests {
		check.Equal(t, name, tt.fault.Covers("shop"), tt.want)
	}
}
