package render

import (
	"encoding/base64"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/manifest"
	"github.com/reckon-cd/reckon/engine/internal/secrets"
	"github.com/reckon-cd/reckon/test/check"
)

// site is a chart and a cluster, into which the application "shop" is rendered and deployed again and again.
type site struct {
	tree
	t        *testing.T
	renderer *Renderer
	job      Job
	live     map[string]*manifest.Object
	last     Output
	key      CacheKey
}

func newSite(t *testing.T, template string) *site {
	s := &site{
		tree: chartWith(template),
		t:    t, renderer: NewInProcess("test"), job: jobFor(t, ""), live: map[string]*manifest.Object{},
	}
	s.job.Previous = func() Previous { return Previous{Objects: s.last.Objects, MadeOnce: s.last.MadeOnce} }
	return s
}

func (s *site) LooksUp() bool { return true }

func (s *site) Lookup(query api.Lookup) (api.Found, error) {
	if s.live[query.Name] == nil {
		return api.Found{}, nil
	}
	objects, err := manifest.EncodeAll([]*manifest.Object{s.live[query.Name]})
	return api.Found{Objects: objects}, err
}

// sync renders with some values, makes the cluster hold just those objects, and returns their names.
func (s *site) sync(values string) string {
	s.t.Helper()
	s.tree["app/values.yaml"] = values
	var err error
	s.last, s.key, err = s.renderer.Render(s.t.Context(), s, s.job)
	check.OK(s.t, err)

	clear(s.live)
	for _, o := range check.Must(manifest.ParseAll(s.last.Objects))(s.t) {
		if manifest.IsSecret(o) {
			check.OK(s.t, foldSecret(o.Object))
		}
		o.SetNamespace("default")
		manifest.SetMetadata(o, "annotations", manifest.AppAnnotation, "shop")
		s.live[o.GetName()] = o
	}
	return names(s.t, s.last)
}

// entry returns the decoded value of an entry of a live Secret, which must be there.
func (s *site) entry(name, key string) string {
	s.t.Helper()
	if s.live[name] == nil {
		s.t.Fatalf("there is no Secret %s", name)
	}
	data, _ := s.live[name].Object["data"].(map[string]any)
	if data[key] == nil || data[key] == "" {
		s.t.Fatalf("the Secret %s has no %s", name, key)
	}
	return string(check.Must(secretEntry("data", key, data[key]))(s.t))
}

// edit sets an entry of a live Secret by hand.
func (s *site) edit(name, key, value string) {
	data, _ := s.live[name].Object["data"].(map[string]any)
	data[key] = base64.StdEncoding.EncodeToString([]byte(value))
}

// secretWith is a document for a Secret with some entries.
func secretWith(name, entries string) string {
	return "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, stringData: { " + entries + " }}\n"
}

func unlessKeyExists(objects string) string {
	return lookUpKey + "{{ if not $key }}" + objects + "{{ end }}"
}

const (
	randomPassword = "password: x{{ randAlpha 16 }}"
	optionalExtra  = "{{ if .Values.extra }}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}{{ end }}"
)

func TestObjectsThatAreMadeOnceStay(t *testing.T) {
	key, tls := secretWith("key", randomPassword), secretWith("tls", randomPassword)
	keptKey := secretWith("key", "password: {{ if $key }}{{ "+keyPassword+" }}{{ else }}x{{ randAlpha 9 }}{{ end }}")
	const unlessTLSExists = `{{ if not (lookup "v1" "Secret" "default" "tls") }}`
	tests := map[string]string{
		"two in one block":        unlessKeyExists(key + tls),
		"beside a rendered guard": unlessKeyExists(tls) + keptKey,
		"under two guards":        unlessKeyExists(key + unlessTLSExists + tls + "{{ end }}"),
		"with a time in seconds":  unlessKeyExists(key + secretWith("tls", "password: t{{ now | unixEpoch }}")),
	}
	for name, template := range tests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, template)
			made := s.sync("")
			installed := allJSON(s.last)
			s.sync("")
			check.Equal(t, "the second render", allJSON(s.last), installed)

			s.edit("tls", "password", "rotated")
			check.Equal(t, "whether the key holds", s.key.SameInputs(s, s.job), false)
			check.Equal(t, "the objects", s.sync("a: b"), made)
			check.Equal(t, "the password", s.entry("tls", "password"), "rotated")

			delete(s.live, "tls")
			check.Equal(t, "the objects after a deletion", s.sync("a: c"), made)
			check.Equal(t, "the restored password", s.entry("tls", "password"), "rotated")
		})
	}
}

func TestAnObjectThatIsMadeOnceFollowsGitButForItsGeneratedFields(t *testing.T) {
	for _, hasPlaceholders := range []bool{false, true} {
		s := newSite(t, unlessKeyExists(secretWith("key", randomPassword+", user: {{ .Values.user }}")+optionalExtra))
		s.job.Resolve = hasPlaceholders
		s.sync("{user: ann, extra: true}")
		password := s.entry("key", "password")

		s.edit("key", "user", "edited")
		check.Equal(t, "the objects", s.sync("{user: ann, extra: true}"), "key extra")
		check.Equal(t, "the user after a hand edit", s.entry("key", "user"), "ann")

		check.Equal(t, "the objects after a commit", s.sync("user: bob"), "key")
		check.Equal(t, "the user after a commit", s.entry("key", "user"), "bob")
		check.Equal(t, "the password", s.entry("key", "password"), password)
		if hasPlaceholders {
			check.Equal(t, "the objects with placeholders", s.last.Pending, []Pending{{Folder: "app", End: 1}})
		}
	}
}

func TestOnlyTheApplicationsOwnObjectsAreKept(t *testing.T) {
	template := unlessKeyExists(secretWith("key", randomPassword) + secretWith("tls", randomPassword))
	for anothers, want := range map[string]string{"key": "", "tls": "key"} {
		s := newSite(t, template)
		s.sync("")
		manifest.SetMetadata(s.live[anothers], "annotations", manifest.AppAnnotation, "other")
		check.Equal(t, "the objects without "+anothers, s.sync(""), want)
	}

	s := newSite(t, template)
	s.sync("")
	s.tree["app/templates/a.yaml"] = lookUpKey
	check.Equal(t, "the objects of a chart that only reads one", s.sync(""), "")
}

func TestRule3AChartThatCanNoLongerBeInstalledKeepsWhatItMadeOnce(t *testing.T) {
	first := secretWith("key", `password: {{ required "set the first password" .Values.auth.pw }}`)
	template := unlessKeyExists(first+secretWith("tls", randomPassword)) + optionalExtra
	const installed = "{auth: {pw: first}, extra: true}"

	t.Run("straight after the install", func(t *testing.T) {
		s := newSite(t, template)
		s.sync(installed)
		check.Equal(t, "the objects", s.sync("{auth: {}, extra: true}"), "key tls extra")
		check.Equal(t, "the password", s.entry("key", "password"), "first")
		check.Contains(t, s.last.Conditions[0].Message, "Secret key stays as the cluster has it")
		check.Equal(t, "the objects once git drops another", s.sync(""), "key tls")
	})
	t.Run("while git drops another object", func(t *testing.T) {
		s := newSite(t, template)
		s.sync(installed)
		s.sync(installed)
		s.edit("key", "password", "rotated")
		check.Equal(t, "the objects", s.sync(""), "key tls")
		check.Equal(t, "the password", s.entry("key", "password"), "rotated")
	})
	t.Run("with no previous render", func(t *testing.T) {
		s := newSite(t, unlessKeyExists(first))
		s.sync(installed)
		s.last = Output{}
		s.sync("")
		check.Equal(t, "the password", s.entry("key", "password"), "first")
	})
}

func TestWhatAnObjectThatIsMadeOnceCopiesFromALookupIsMarkedSecret(t *testing.T) {
	const copies = `{{ with lookup "v1" "Secret" "default" "other" }}` + "\n---\n" +
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: key}, data: {copy: {{ .data.password }} }}{{ end }}"
	s := newSite(t, secretWith("other", "password: hunter222")+unlessKeyExists(copies))
	s.sync("")
	s.sync("")
	check.Equal(t, "the objects", s.sync(""), "other key")
	check.Equal(t, "the secret fields", secrets.FieldsOf(s.live["key"]), secrets.Fields{"data/copy"})
}
