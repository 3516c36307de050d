package script

import (
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestHealthScripts(t *testing.T) {
	object := map[string]any{"status": map[string]any{"ports": []any{int64(80)}}}
	tests := map[string]struct{ source, want string }{
		"it reads the object": {
			`return {status = "Healthy", message = "port " .. obj.status.ports[1]}`, "Healthy port 80 <nil>",
		},
		"it has no access to the host": {
			`return {status = type(io) .. type(os.getenv) .. type(os.execute) .. type(loadfile) .. type(string)}`,
			"nilnilnilnilnil  <nil>",
		},
		"it has a clock":         {`local os = require("os"); return {status = type(os.time())}`, "number  <nil>"},
		"it must return a table": {`return "Healthy"`, "it returned a string"},
		"an error has its line":  {`return obj.spec.open`, "health.lua:1:"},
		"a loop is stopped":      {`while true do end`, "time limit"},
		"it loads no module":     {`return require("socket")`, "not available"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			status, message, _, err := Health(tt.source, false, object)
			check.Contains(t, fmt.Sprint(status, " ", message, " ", err), tt.want)
		})
	}

	_, _, _, err := Health(`return string.rep("x", 1e10)`, true, object)
	check.Fails(t, err, "over 1 MiB")
}

func TestARunawayPathIsStopped(t *testing.T) {
	for expression, want := range map[string]string{`.[last(repeat("a"))]`: "limit", `.["x" * 1e9]`: "multiplies"} {
		_, err := Paths(expression, map[string]any{})
		check.Fails(t, err, want)
	}

	paths := check.Must(Paths(`.["a * b"], .[$ENV.HOME // "none"]`, map[string]any{}))(t)
	check.Equal(t, "paths", paths, [][]any{{"a * b"}, {"none"}})
}
