package sops

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

// FuzzDecrypt checks that a file opens to what was sealed or not at all,
// and that neither an error nor a blank has the plaintext.
func FuzzDecrypt(f *testing.F) {
	for name, text := range sealedFiles(f) {
		check.Contains(f, string(check.Must(Decrypt(name, []byte(text), testKeys))(f).Data), "hunter22")
		f.Add(name, []byte(text))
	}

	f.Fuzz(func(t *testing.T, name string, data []byte) {
		if strings.Contains(name, "hunter22") || bytes.Contains(data, []byte("hunter22")) {
			t.Skip("it is in the clear already")
		}
		blank, _ := Blank(name, data)
		check.Lacks(t, string(blank.Data), "hunter22")

		plain, err := Decrypt(name, data, testKeys)
		if err != nil {
			check.Contains(t, err.Error(), name+":")
			check.Lacks(t, fmt.Sprint(err, string(plain.Data), plain.Values), "hunter22")
			return
		}
		check.Equal(t, "the values", plain.Values, []string{"hunter22"})
	})
}
