package flux

import (
	"slices"
	"strings"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/config/annotation"
	"github.com/reckon-cd/reckon/engine/internal/config/decode"
	"github.com/reckon-cd/reckon/store/model"
)

// Catalog holds the sources that applications may refer to. Its methods do not change it.
type Catalog struct {
	// onNode holds the sources of conf.d, which go before those that have been rendered.
	onNode, rendered []*Definition
	// credentials are the node's, and publicKeys those in its Secrets.
	credentials api.Credentials
	publicKeys  map[model.ResourceKey][]string
}

// NewCatalog returns the catalog of what conf.d defines.
func NewCatalog(onNode []*Definition, secrets Secrets, credentials api.Credentials) Catalog {
	c := Catalog{onNode: onNode, credentials: credentials, publicKeys: map[model.ResourceKey][]string{}}
	for key, secret := range secrets {
		c.publicKeys[key] = api.PublicKeysIn(secret.values)
	}
	return c
}

// With returns the catalog with one more child, if that is a source.
func (c Catalog) With(child []byte, from api.Lineage) Catalog {
	if def := ReadChild(child, from); def != nil && !def.IsApp() {
		c.rendered = append(slices.Clip(c.rendered), def)
	}
	return c
}

// App translates a Kustomization or a HelmRelease. The application has no Target yet.
func (c Catalog) App(def *Definition) *api.App { return c.translate(def).app }

// translation is the making of one application.
type translation struct {
	def     *Definition
	catalog Catalog
	app     *api.App
	// d notes the application's problems, after those that the definition has by itself.
	d *decode.Decoder
	// used lists the sources that the application refers to, directly or not.
	used []*Definition
	// positions holds the place in app.Sources of each repository.
	positions map[sourceKey]int
	// following lists the sources whose references are being followed, so that a loop is noticed.
	following []objectID
	// steps counts the references that have been followed.
	steps int
}

func (c Catalog) translate(def *Definition) *translation {
	d := *def.decoder
	d.Problems = slices.Clone(def.Problems)
	t := &translation{def: def, catalog: c, app: api.NewApp(def.Name()), d: &d, positions: map[sourceKey]int{}}

	app := t.app
	app.File, app.Line, app.Parent = d.File, d.Line(), def.parent
	app.Destination = api.TargetRef{Name: api.DefaultTarget}
	app.Sync.Automated = true
	app.Flux = &api.FluxBuild{Namespace: def.id.namespace, Name: def.id.name, Definition: def.written}
	if def.release != nil {
		t.addRelease(def.release)
	} else {
		t.addKustomization(def.kustomization)
	}
	annotation.Read(t.d, def.annotations, app)
	if app.Placement != nil {
		app.Placement = nil
		t.d.Errorf("metadata.annotations."+annotation.Placement, "is for Argo CD's Applications; remove it")
	}

	app.Problems = t.d.Problems
	if def.parent != "" {
		app.Line, app.Problems = 0, t.d.ProblemsWithoutLines()
	}
	return t
}

// find returns the source that a field names, and gives its problems to the application.
// It returns nil, with an error noted, if the source cannot be used.
func (t *translation) find(field string, id objectID, kinds ...string) *Definition {
	if !slices.Contains(kinds, id.kind) && id.kind != bucketKind {
		t.d.Errorf(field, "names the kind %q; choose from %s", id.kind, strings.Join(kinds, ", "))
		return nil
	}
	candidates := t.catalog.onNode
	// What the node's owner has written does not depend on what git may define.
	if t.def.parent != "" {
		candidates = slices.Concat(candidates, t.def.embedded, t.catalog.rendered)
	}
	i := slices.IndexFunc(candidates, func(source *Definition) bool { return source.provides(id) })
	if i < 0 {
		t.d.Errorf(field, "the %s does not exist; %s", id, t.remedyForMissing(id))
		return nil
	}

	source := candidates[i]
	if !slices.Contains(t.used, source) {
		t.used = append(t.used, source)
		t.addProblemsOf(source)
	}
	if source.Problems.Err() != nil {
		return nil
	}
	return source
}

// provides reports whether a reference means this source.
func (def *Definition) provides(id objectID) bool {
	if id.kind == externalArtifactKind && def.generator != nil {
		return def.generator.artifact(def.id, id) != nil
	}
	return def.id == id
}

func (t *translation) remedyForMissing(id objectID) string {
	where := "in git, beneath a Kustomization that does not wait for this one"
	if t.def.parent == "" {
		where = "in conf.d"
	}
	if id.kind == externalArtifactKind {
		return "define an ArtifactGenerator that makes it " + where
	}
	return "check its name and its namespace, or define it " + where
}

func (t *translation) addProblemsOf(source *Definition) {
	for _, problem := range source.Problems {
		if source.parent != "" {
			problem.File = source.id.String() + ", " + problem.File
		}
		t.d.Problems = append(t.d.Problems, problem)
	}
}
