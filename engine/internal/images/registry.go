package images

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
)

// Registry answers the requests that a container runtime makes to pull an image, from a store.
type Registry struct {
	Store Store
	// Mirrors returns what reaches the site's mirror of a repository, or nil if that has none. It may be nil itself.
	Mirrors func(repository string) Registries
}

// ProductHeader is in every answer, so that a check can tell this registry from another program on its port.
const ProductHeader = "Reckon-Registry"

var contentPath = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs)/([^/]+)$`)

// request is a request for a manifest or a blob.
type request struct {
	// Name has no valid repository if the client did not give one. A digest finds its content all the same.
	Name
	isManifest bool
}

// errUnknown means that the store does not have what was asked for.
var errUnknown = errors.New("no bundle has brought it to this node")

func (reg Registry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	w.Header().Set(ProductHeader, "1")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed, "UNSUPPORTED", "this registry is pull-only; images come in bundles")
		return
	}
	if strings.TrimSuffix(r.URL.Path, "/") == "/v2" {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte("{}")) // A client that has gone needs no answer.
		return
	}
	req, understood := parseRequest(r)
	if !understood {
		refuse(w, http.StatusNotFound, "UNSUPPORTED", "this registry serves only manifests and blobs")
		return
	}

	err := reg.serveHeld(w, r, req)
	if errors.Is(err, errUnknown) {
		err = reg.serveFromMirror(w, r, req)
	}
	switch {
	case errors.Is(err, errUnknown) && req.isManifest:
		refuse(w, http.StatusNotFound, "MANIFEST_UNKNOWN", err.Error())
	case errors.Is(err, errUnknown):
		refuse(w, http.StatusNotFound, "BLOB_UNKNOWN", err.Error())
	case err != nil:
		refuse(w, http.StatusInternalServerError, "UNKNOWN", err.Error())
	}
}

// parseRequest finds the image that is asked for. A runtime gives a mirror the real registry in the parameter ns.
// Without that, the path may start with the registry, as it does when someone pulls from this address by hand.
func parseRequest(r *http.Request) (req request, understood bool) {
	match := contentPath.FindStringSubmatch(r.URL.Path)
	if match == nil {
		return req, false
	}
	repository, kind, reference := match[1], match[2], match[3]
	if registry := r.URL.Query().Get("ns"); registry != "" {
		repository = registry + "/" + repository
	}

	req.isManifest = kind == "manifests"
	if name, err := ParseName(repository); err == nil {
		req.Repository = name.Repository
	}
	if strings.Contains(reference, ":") || !req.isManifest {
		req.Digest = digest.Digest(reference)
	} else {
		req.Tag = reference
	}
	return req, true
}

func (reg Registry) serveHeld(w http.ResponseWriter, r *http.Request, req request) error {
	var part, mediaType string
	if req.Digest != "" {
		var err error
		// The digest becomes the name of a file.
		if part, err = partName(req.Digest); err != nil {
			return errUnknown
		}
	}
	if req.isManifest {
		catalog, err := reg.Store.Catalog()
		if err != nil {
			return err
		}
		image, held := catalog.Find(req.Name)
		if !held {
			return errUnknown
		}
		part = cmp.Or(part, image.Digest)
		mediaType = image.MediaTypes[part]
	}

	file, err := os.Open(reg.Store.Content().Path(part))
	if errors.Is(err, fs.ErrNotExist) {
		return errUnknown
	}
	if err != nil {
		return err
	}
	defer file.Close()
	w.Header().Set("Content-Type", cmp.Or(mediaType, "application/octet-stream"))
	w.Header().Set("Docker-Content-Digest", FullDigest(part))
	http.ServeContent(w, r, "", time.Time{}, file)
	return nil
}

// refuse answers in the form that the distribution specification gives to errors.
func refuse(w http.ResponseWriter, status int, code, message string) {
	type registryError struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// A client that has gone needs no answer.
	_ = json.NewEncoder(w).Encode(map[string][]registryError{"errors": {{Code: code, Message: message}}})
}
