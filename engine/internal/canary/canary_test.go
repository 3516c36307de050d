package canary

import (
	"errors"
	"testing"

	"github.com/reckon-cd/reckon/engine/internal/api"
	"github.com/reckon-cd/reckon/engine/internal/children"
	"github.com/reckon-cd/reckon/engine/internal/cluster"
	"github.com/reckon-cd/reckon/engine/internal/config/flagger"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestACanarysHealth(t *testing.T) {
	fault := func(kind model.ConditionType) model.CanaryState {
		return model.CanaryState{Phase: model.Promoting, Conditions: []model.Condition{{Type: kind}}}
	}
	tests := map[string]struct {
		state  model.CanaryState
		health model.Health
		holds  bool
	}{
		"promoted": {model.CanaryState{Phase: model.Promoted}, model.Healthy, false},
		"a version waits": {
			model.CanaryState{Phase: model.Promoted, Pending: true}, model.Progressing, false,
		},
		"in an analysis":          {model.CanaryState{Phase: model.Analysing}, model.Progressing, false},
		"a promotion holds syncs": {model.CanaryState{Phase: model.Promoting}, model.Progressing, true},
		"rolled back": {
			model.CanaryState{Phase: model.RolledBack, Candidate: "new"}, model.Degraded, false,
		},
		"and reverted in git":        {model.CanaryState{Phase: model.RolledBack}, model.Healthy, false},
		"a fault lets a fix in":      {fault(model.MissingTarget), model.Degraded, false},
		"an outage is no ill health": {fault(model.CanaryError), model.Progressing, false},
	}
	for name, tt := range tests {
		status := statusOf(&Config{Canary: &flagger.Canary{}}, tt.state, true)
		check.Equal(t, name, status.Health, tt.health)
		check.Equal(t, name+": holds revisions", status.HoldsRevisions, tt.holds)
	}
}

func TestATickFromBeforeASyncCannotMakeTheCanaryHealthy(t *testing.T) {
	board := children.NewBoard()
	s := &status{board: board, config: &Config{ID: "web"}}
	healthy := api.ChildStatus{Health: model.Healthy}

	began := s.begin()
	s.outdate()
	s.publish(began, healthy, true)
	check.Equal(t, "health after the tick that the sync overtook", board.Status("web").Health, model.Progressing)
	check.Equal(t, "settled", s.isSettled(), false)

	s.publish(s.begin(), healthy, true)
	check.Equal(t, "health after the next", board.Status("web").Health, model.Healthy)
	check.Equal(t, "settled", s.isSettled(), true)
}

func TestOnlyANumberIsAMeasurement(t *testing.T) {
	sample := func(status int, result string) (float64, error) {
		return lastSample(cluster.Reply{Status: status, Body: []byte(`{"data": {"result": ` + result + `}}`)})
	}
	check.Equal(t, "the last series", check.Must(sample(200, `[{"value": [1, "3"]}, {"value": [1, "99.5"]}]`))(t), 99.5)

	for result, want := range map[string]string{
		`[]`:                       "no data",
		`[{"value": [1, "NaN"]}]`:  "no data (NaN)",
		`[{"values": [[1, "3"]]}]`: "not an instant vector",
	} {
		_, err := sample(200, result)
		check.Fails(t, err, want)
	}
	_, err := sample(503, `[]`)
	check.Fails(t, err, "answered 503")

	passed, verdict := judge(flagger.Metric{Name: "errors"}, 0, errors.New("no data"))
	check.Equal(t, "a metric that cannot be read passes", passed, false)
	check.Equal(t, "verdict", verdict, "errors: no data")
}

func TestAQueryIsFilledInAndCannotLoop(t *testing.T) {
	spec := &flagger.Canary{Namespace: "shop"}
	metric := flagger.Metric{Interval: "1m", TemplateVariables: map[string]string{"code": "5.."}}
	got := check.Must(fillIn(`{{ namespace }} {{ variables.code }} [{{ interval }}]`, spec, metric))(t)
	check.Equal(t, "query", got, "shop 5.. [1m]")

	_, err := fillIn(`{{ range 1000000000 }}x{{ end }}`, spec, metric)
	check.Fails(t, err, "loop")
	_, err = fillIn(`{{ variables.missing }}`, spec, metric)
	check.Fails(t, err, "missing")
}
