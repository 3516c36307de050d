package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/reckon-cd/reckon/test/lab"
)

const (
	floorConnections = 8
	// renderBatch is how many applications are rendered at once. Kustomize's time grows with the square of that.
	renderBatch = 10
)

// applyRequest is a server-side apply of one object.
type applyRequest struct {
	path string
	body []byte
}

// floor returns the seconds that the applies alone take, which no tool can beat. It then deletes the objects.
func (s *site) floor(kubectl string) float64 {
	documents := s.renderAll(kubectl)
	applies := make(chan applyRequest, len(documents))
	for _, document := range documents {
		applies <- s.newApplyRequest(document)
	}
	close(applies)

	config := must(clientcmd.BuildConfigFromFlags("", s.path("kubeconfig")))
	// With a dialer of its own, each client has its own connection.
	config.Dial = (&net.Dialer{}).DialContext
	defer s.deleteObjects()
	return timed(func() {
		var clients sync.WaitGroup
		for range floorConnections {
			clients.Go(func() {
				client := must(rest.HTTPClientFor(config))
				for apply := range applies {
					s.send(client, config.Host, apply)
				}
			})
		}
		clients.Wait()
	})
}

// renderAll returns a YAML document for each object of the site.
func (s *site) renderAll(kubectl string) (documents []string) {
	for first := 0; first < s.apps; first += renderBatch {
		kustomization := "resources:\n"
		for app := first; app < min(first+renderBatch, s.apps); app++ {
			kustomization += "- ../apps/" + appName(app) + "\n"
		}
		ok(lab.Files{"batch/kustomization.yaml": kustomization}.Write(s.repo.Dir))
		output := run(exec.CommandContext(s.ctx, kubectl, "kustomize", s.repo.Dir+"/batch"))
		documents = append(documents, strings.Split(output, "\n---\n")...)
	}
	return documents
}

func (s *site) newApplyRequest(document string) applyRequest {
	body := must(yaml.YAMLToJSON([]byte(document)))
	var o lab.Object
	ok(o.UnmarshalJSON(body))

	prefix := "/apis/" + o.GetAPIVersion()
	if o.GetAPIVersion() == "v1" {
		prefix = "/api/v1"
	}
	resource := strings.ToLower(o.GetKind()) + "s"
	path := fmt.Sprintf("%s/namespaces/%s/%s/%s?fieldManager=floor", prefix, s.namespace, resource, o.GetName())
	return applyRequest{path: path, body: body}
}

// send makes a request that must create its object.
func (s *site) send(client *http.Client, host string, apply applyRequest) {
	request := must(http.NewRequestWithContext(s.ctx, http.MethodPatch, host+apply.path, bytes.NewReader(apply.body)))
	request.Header.Set("Content-Type", "application/apply-patch+yaml")
	response, err := client.Do(request)
	ok(err)
	defer response.Body.Close()

	answer := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusCreated {
		panic(string(answer))
	}
}
