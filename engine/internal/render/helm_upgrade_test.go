package render

import (
	"errors"
	"fmt"
	"testing"

	"github.com/reckon-cd/reckon/test/check"
)

const (
	lookedUpOnUpgrade = `password: {{ if .Release.IsInstall }}x{{ randAlpha 16 }}{{ else }}` +
		`{{ (lookup "v1" "Secret" "default" "key").data.password | b64dec }}{{ end }}`
	failsOnUpgrade = `{{ if .Release.IsUpgrade }}{{ fail "give the current password" }}{{ end }}`
)

func hookedKey(events string) string {
	return secretWith("key, annotations: {helm.sh/hook: '"+events+"'}", randomPassword)
}

func TestAPasswordIsKeptIfHelmUpgradeKeepsIt(t *testing.T) {
	key := secretWith("key", randomPassword)
	tests := map[string]struct {
		template string
		kept     bool
	}{
		"looked up only in an upgrade":  {secretWith("key", lookedUpOnUpgrade), true},
		"in an install hook":            {hookedKey("pre-install"), true},
		"made only in an install":       {"{{ if .Release.IsInstall }}" + key + "{{ end }}", true},
		"in a chart that fails upgrade": {failsOnUpgrade + key, true},
		"in an upgrade hook too":        {hookedKey("pre-install,pre-upgrade"), false},
		"made anew in an upgrade":       {lookUpKey + "# {{ .Release.IsUpgrade }}" + key, false},
	}
	for name, tt := range tests {
		for _, hasPlaceholders := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", hasPlaceholders), func(t *testing.T) {
				s := newSite(t, tt.template)
				s.job.Resolve = hasPlaceholders
				s.sync("")
				installed := allJSON(s.last)
				s.sync("a: b")
				check.Equal(t, "whether the render is the same", allJSON(s.last) == installed, tt.kept)

				s.edit("key", "password", "rotated")
				s.sync("a: c")
				check.Equal(t, "whether the live password is kept", s.entry("key", "password") == "rotated", tt.kept)
			})
		}
	}
}

func TestOnlyKeptValuesComeFromAnUpgrade(t *testing.T) {
	const checksum = `
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: till},
  spec: {template: {metadata: {annotations: {sum: {{ include "password" . | sha256sum | quote }} }}}}}`
	const entries = `{{ include "password" . }}, token: x{{ randAlpha 16 }}, state: is-{{ .Release.IsUpgrade }}`
	s := newSite(t, `{{ define "password" }}`+lookedUpOnUpgrade+"{{ end }}"+secretWith("key", entries)+checksum)
	s.sync("")
	s.sync("a: b")
	token, till := s.entry("key", "token"), s.live["till"]

	s.sync("a: c")
	check.Equal(t, "a field that is not generated", s.entry("key", "state"), "is-false")
	check.Lacks(t, s.entry("key", "token"), token)
	check.Equal(t, "the Deployment", s.live["till"], till)
}

func TestAnInstallHookKeepsItsPasswordWhileItIsBeingReplaced(t *testing.T) {
	s := newSite(t, hookedKey("pre-install"))
	s.sync("")
	password := s.entry("key", "password")
	delete(s.live, "key")
	s.sync("a: b")
	check.Equal(t, "the password", s.entry("key", "password"), password)
}

func TestARenderWithoutLookupDoesNotReadAnInstalledPassword(t *testing.T) {
	s := newSite(t, hookedKey("pre-install"))
	s.job.WithoutLookup = true
	s.sync("")
	s.edit("key", "password", "rotated")
	check.Equal(t, "whether the key holds", s.key.SameInputs(s, s.job), true)
}

func TestAnInstalledPasswordThatCannotBeReadIsNotReplaced(t *testing.T) {
	_, _, err := renderWith(t, withCluster{tree: chartWith(hookedKey("pre-install")), err: errors.New("forbidden")})
	check.Fails(t, err, "forbidden")
}
