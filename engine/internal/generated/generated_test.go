package generated

import (
	"encoding/base64"
	"errors"
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/test/check"
)

// object writes JSON as it comes back from Keep, with its keys in order.
func object(kind, name, data string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":"v1","data":%s,"kind":%q,"metadata":{"name":%q}}`, data, kind, name)
}

func secret(password string) []byte {
	return object("Secret", "db", fmt.Sprintf(`{"password":%q}`, base64.StdEncoding.EncodeToString([]byte(password))))
}

func TestGeneratedValuesOutliveANewRender(t *testing.T) {
	// Each chart is a function of the value that chance gives it.
	type chart func(random string) [][]byte
	onlySecret := func(random string) [][]byte { return [][]byte{secret(random)} }
	withSetting := func(setting string) chart {
		return func(random string) [][]byte {
			return [][]byte{object("ConfigMap", "web", fmt.Sprintf(`{"setting":%q,"token":%q}`, setting, random))}
		}
	}
	withAddress := func(random string) [][]byte {
		return [][]byte{object("ConfigMap", "probe", fmt.Sprintf(`{"url":"db://app:%s@db"}`, random)), secret(random)}
	}
	namedByChance := func(random string) [][]byte { return [][]byte{object("Job", "migrate-"+random, "{}")} }

	tests := map[string]struct{ before, now chart }{
		"a password":                      {onlySecret, onlySecret},
		"beside a field that has changed": {withSetting("old"), withSetting("new")},
		"in a new object that repeats it": {onlySecret, withAddress},
		"a name":                          {namedByChance, namedByChance},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			render := tt.now("second22")
			kept := check.Must(Keep(render, tt.now("third333"), EarlierIn(tt.before("first111"), render)))(t)
			check.Equal(t, "objects", fmt.Sprintf("%s", kept), fmt.Sprintf("%s", tt.now("first111")))
		})
	}
}

func TestAValueThatCannotBeLookedUpIsNotReplaced(t *testing.T) {
	away := func(*manifest.Object) (*manifest.Object, error) { return nil, errors.New("the cluster is away") }
	_, err := Keep([][]byte{secret("second22")}, [][]byte{secret("third333")}, away)
	check.Fails(t, err, "the cluster is away")
}
