package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// FetchPage asks for one of reckon's web pages as a browser would, and returns the bytes that crossed the link.
func FetchPage(ctx context.Context, client *http.Client, address, token string) (size int64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	// With this set by hand, the client leaves the body compressed.
	request.Header.Set("Accept-Encoding", "gzip")
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s: %s", address, response.Status)
	}
	return io.Copy(io.Discard, response.Body)
}
