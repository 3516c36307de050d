package script

import (
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

func TestHealthScripts(t *testing.T) {
	object := map[string]any{"status": map[string]any{"ports": []any{int64(80)}}}
	for source, want := range map[string]string{
		`return {status = "Healthy", message = "port " .. obj.status.ports[1]}`:                               "Healthy port 80 <nil>",
		`local os = require("os"); return {status = type(os.time())}`:                                         "number  <nil>",
		`return {status = type(io) .. type(os.getenv) .. type(os.execute) .. type(loadfile) .. type(string)}`: "nilnilnilnilnil  <nil>",
		`return "Healthy"`:         "it returned a string",
		`return obj.spec.open`:     "health.lua:1:",
		`while true do end`:        "time limit",
		`return require("socket")`: "not available",
	} {
		status, message, _, err := Health(source, false, object)
		check.Contains(t, fmt.Sprint(status, " ", message, " ", err), want)
	}
	_, _, _, err := Health(`return string.rep("x", 1e10)`, true, object)
	check.Fails(t, err, "over 1 MiB")
}

func TestARunawayPathIsStopped(t *testing.T) {
	for expression, want := range map[string]string{`.[last(repeat("a"))]`: "limit", `.["x" * 1e9]`: "multiplies"} {
		_, err := Paths(expression, map[string]any{})
		check.Fails(t, err, want)
	}
	check.Equal(t, "paths", check.Must(Paths(`.["a * b"], .[$ENV.HOME // "none"]`, map[string]any{}))(t), [][]any{{"a * b"}, {"none"}})
}
