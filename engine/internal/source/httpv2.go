package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"

	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

// errSpeaksV2 ends go-git's listing once the server has answered in version 2.
var errSpeaksV2 = errors.New("the server speaks version 2")

// greetingTransport offers version 2 in go-git's request for a listing. So go-git still decides which redirects are
// followed and where the login goes, and a server that lacks version 2 is asked only once.
type greetingTransport struct {
	client *httpClient
	// server is set if the server has taken the offer.
	server *v2Server
}

func (t *greetingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return t.client.RoundTrip(req)
	}
	req = req.Clone(req.Context())
	req.Header.Set("Git-Protocol", askForV2)
	response, err := t.client.RoundTrip(req)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}

	body := bufio.NewReader(response.Body)
	if !greetsInV2(body) || !strings.HasSuffix(req.URL.Path, "/info/refs") {
		response.Body = readCloser{Reader: body, Closer: response.Body}
		return response, nil
	}
	defer response.Body.Close()
	server, err := readGreeting(body)
	if err != nil {
		return nil, err
	}
	// Reading to the end keeps the connection open for the next request.
	_, _ = body.Peek(1)
	server.send, t.server = t.client.senderLike(req), server
	return nil, errSpeaksV2
}

// senderLike returns what sends commands to the repository, and with the login, that a greeting has reached.
func (c *httpClient) senderLike(greeting *http.Request) sender {
	address := *greeting.URL
	address.RawQuery = ""
	endpoint := strings.TrimSuffix(address.String(), "/info/refs") + "/git-upload-pack"
	header := greeting.Header.Clone()
	header.Set("Content-Type", "application/x-git-upload-pack-request")
	header.Set("Accept", "application/x-git-upload-pack-result")

	return func(ctx context.Context, request []byte, receive func(*bufio.Reader) error) error {
		//nolint:gosec // The address is the repository's, after the redirects that checkRedirect has allowed.
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(request))
		if err != nil {
			return err
		}
		req.Header = header.Clone()
		// A key with no value is not sent. It lets net/http try again if the server has closed an idle connection.
		req.Header["Idempotency-Key"] = nil
		response, err := c.RoundTrip(req)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if err := githttp.NewErr(response); err != nil {
			return err
		}
		body := bufio.NewReader(response.Body)
		if err := receive(body); err != nil {
			return err
		}
		_, _ = body.Peek(1) // As after the greeting.
		return nil
	}
}
