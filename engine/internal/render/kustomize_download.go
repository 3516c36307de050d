package render

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"sigs.k8s.io/kustomize/api/provider"
)

// daemonTransport is a worker's default transport. Kustomize takes an address wherever it takes a file, as for a patch
// or a generator's data, and asks for it through that transport. The daemon decides which hosts are allowed.
type daemonTransport struct{ *session }

func (t daemonTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.kustomizing == nil {
		return nil, errors.New("a render may not use the network; commit a copy of the file")
	}
	a, err := t.kustomizing.get(opDownload, req.URL.String())
	if err != nil {
		// Kustomize's own message would quote the address, which may hold a token.
		return nil, t.kustomizing.fail(err)
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(a.Data))}, nil
}

// tryDownload returns the objects at an address that may well be a repository's. Its error does not fail the render.
func (f *files) tryDownload(address string) ([]byte, error) {
	a := f.askOnce(question{Op: opDownload, Place: f.place, Path: address, Optional: true})
	if a.Err != "" {
		return nil, errors.New(a.Err)
	}

	// An empty answer is not taken for a file, since that would prune the objects of a base.
	objects, err := provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes(a.Data)
	if err != nil || len(objects) == 0 {
		return nil, errors.New("what the server sent is not Kubernetes objects; check the address")
	}
	return a.Data, nil
}
