package source

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/bundle"
	"github.com/reckon-cd/reckon/test/check"
)

// registryFiles are those of a registry in which db:1.0.0 is an image index of some manifests.
func registryFiles(manifests ...string) map[string]string {
	files := map[string]string{"/v2/db/blobs/sha256:" + bundle.Digest([]byte(chartArchive)): chartArchive}
	var entries []string
	for _, manifest := range manifests {
		digest := "sha256:" + bundle.Digest([]byte(manifest))
		files["/v2/db/manifests/"+digest] = manifest
		entries = append(entries, fmt.Sprintf(`{"digest": %q}`, digest))
	}
	files["/v2/db/manifests/1.0.0"] = `{"manifests": [` + strings.Join(entries, ", ") + `]}`
	return files
}

func TestATagMayPointAtAnImageIndex(t *testing.T) {
	const image = `{"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar"}]}`
	const otherChart = `{"layers": [{"mediaType": "application/tar+gzip", "digest": "sha256:00"}]}`
	f := newFixture(t)
	pull := func(manifests ...string) error {
		server := newFileServer(t, registryFiles(manifests...))
		_, err := f.pull("oci://"+server.Listener.Addr().String(), "1.0.0")
		return err
	}

	check.OK(t, pull(chartManifest))
	check.OK(t, pull(image, chartManifest))
	check.Fails(t, pull(image), "is not a Helm chart")
	check.Fails(t, pull(chartManifest, otherChart), "an index of several charts")
}

// garblingListener answers a TLS hello with text that has no status line, as Python's HTTP server does.
type garblingListener struct{ net.Listener }

type garblingConn struct {
	net.Conn
	reader *bufio.Reader
}

func (l garblingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return garblingConn{Conn: conn, reader: bufio.NewReader(conn)}, err
}

func (c garblingConn) Read(p []byte) (int, error) {
	const handshakeRecord = 22
	if first, err := c.reader.Peek(1); err == nil && first[0] == handshakeRecord {
		fmt.Fprint(c.Conn, "<!DOCTYPE HTML>")
	}
	return c.reader.Read(p)
}

func TestARegistryMayAnswerATLSHelloWithAnything(t *testing.T) {
	server := httptest.NewUnstartedServer(&fileServer{files: registryFiles(chartManifest)})
	server.Listener = garblingListener{server.Listener}
	server.Start()
	t.Cleanup(server.Close)
	check.Must(newFixture(t).pull("oci://"+server.Listener.Addr().String(), "1.0.0"))(t)

	// A registry that is not on loopback needs the setting.
	refusal := fmt.Errorf("get a manifest: %w", tls.RecordHeaderError{})
	check.Fails(t, translateRegistryError(refusal, "chart db", "such version of db"), "insecureOCIForceHttp")
}
