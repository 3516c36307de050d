package advice

import (
	"testing"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var till = model.ResourceKey{Kind: "Deployment", Namespace: "shop", Name: "till"}

type given func(*model.Explanation)

func condition(kind model.ConditionType) given {
	return func(e *model.Explanation) { e.Conditions = append(e.Conditions, model.Condition{Type: kind}) }
}

func has(r model.Resource) given {
	return func(e *model.Explanation) { e.Resources = append(e.Resources, r) }
}

// crashes has an application crash after a change at the time 20, and Healthy until some time.
func crashes(healthyUntil model.Time) given {
	return func(e *model.Explanation) {
		e.Health = model.Progressing
		e.Causes = []model.ExplainedCause{{Cause: model.Cause{ResourceKey: till, Reason: model.ReasonCrashLoop}}}
		e.LastHealthy = &model.LastHealthy{Revision: "old", At: healthyUntil}
		e.LastChange = &model.LastChange{Trigger: model.Auto, Revision: "new", FinishedAt: 20}
	}
}

func TestWhatToTry(t *testing.T) {
	const describe = "kubectl describe deployment till -n shop"
	edited := has(model.Resource{ResourceKey: till, Difference: model.Changed})
	child := model.ResourceKey{Group: "argoproj.io", Kind: "Application", Name: "signs"}
	odd := model.ResourceKey{Kind: "ClusterRole", Name: "a; echo 'b'"}
	tests := map[string]struct {
		givens []given
		want   []string
	}{
		"all is well":                  {},
		"a change has broken it":       {[]given{crashes(10)}, []string{"reckon rollback shop", describe}},
		"it broke long after a change": {[]given{crashes(30)}, []string{describe}},
		"it differs from git":          {[]given{edited}, []string{"reckon diff shop", "reckon sync shop"}},
		"its definition has a mistake": {[]given{condition(model.InvalidSpecError)}, []string{"reckon validate"}},
		"a child is failing": {
			[]given{has(model.Resource{ResourceKey: child})}, []string{"reckon explain signs"},
		},
		"it differs but is pinned": {
			[]given{condition(model.Pinned), edited}, []string{"reckon resume shop", "reckon diff shop"},
		},
		"a name must be kept from a shell": {
			[]given{has(model.Resource{ResourceKey: odd})},
			[]string{`kubectl describe clusterrole 'a; echo '\''b'\'''`},
		},
	}
	for name, tt := range tests {
		e := model.Explanation{Name: "shop", ObservedAt: 1}
		for _, g := range tt.givens {
			g(&e)
		}
		var commands []string
		for _, advice := range For(e, 0) {
			commands = append(commands, advice.Command)
		}
		check.Equal(t, name, commands, tt.want)
	}
}
