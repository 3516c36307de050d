package engine

import (
	"os"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestTheDesignPageNamesEachPackageOnce(t *testing.T) {
	page := string(check.Must(os.ReadFile("../docs/design.md"))(t))
	for _, entry := range check.Must(os.ReadDir("internal"))(t) {
		check.Equal(t, "mentions of "+entry.Name(), strings.Count(page, "`"+entry.Name()+"`"), 1)
	}
}
