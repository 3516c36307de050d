package model

import (
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestWhichNoticesConcernAnApplication(t *testing.T) {
	tests := map[string]struct {
		notice Notice
		want   bool
	}{
		"an import is for the whole node": {Notice{Type: BundleImported}, true},
		"its own move":                    {Notice{Type: AppMoved, Subject: "shop"}, true},
		"another's move":                  {Notice{Type: AppMoved, Subject: "signs"}, false},
		"another's damaged cache":         {Notice{Type: CacheDamaged, Subject: "signs"}, false},
		"its target":                      {Notice{Type: TargetMoved, Subject: "east"}, true},
		"a target that has its name":      {Notice{Type: TargetMoved, Subject: "shop"}, false},
		"a set that creates it":           {Notice{Type: SetChanged, Subject: "all", Message: "create shop"}, true},
		"a set that creates another":      {Notice{Type: SetChanged, Subject: "shop", Message: "create shop-2"}, false},
	}
	for name, tt := range tests {
		check.Equal(t, name, tt.notice.Concerns("shop", []string{"east"}), tt.want)
	}
}
