package store

import (
	"encoding/hex"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

var pods = model.Feed{Target: "east", Kind: "Pod"}

// mirror stores a pod's phase a minute later. An empty phase means that the pod has gone.
func (f *fixture) mirror(name, phase string) model.Time {
	at := f.pass(time.Minute)
	change := model.MirrorChange{MirrorName: model.MirrorName{Namespace: "shop", Name: name}}
	if phase != "" {
		change.Copy = &model.Copy{Object: []byte(`"` + phase + `"`)}
	}
	check.OK(f, f.Mirror(pods, []model.MirrorChange{change}))
	return at
}

func (f *fixture) mirrored(filter MirrorFilter) (lines []string) {
	filter.Feed = pods
	for _, m := range check.Must(f.Mirrors(f.ctx, filter))(f) {
		lines = append(lines, m.Name+string(m.Object))
	}
	return lines
}

func TestRule11MirrorsKeepTheirOrderAndExpireWithNoComparison(t *testing.T) {
	f := newFixture(t)
	first := f.mirror("a", "Pending")
	f.mirror("b", "Running")
	f.mirror("a", "Running")
	f.mirror("b", "")
	f.pass(2 * day)
	running := f.mirror("c", "Running")
	f.wall = f.wall.Add(-year)
	f.mirror("c", "Failed")
	check.Equal(t, "at first", f.mirrored(MirrorFilter{At: first}), []string{`a"Pending"`})
	check.Equal(t, "now", f.mirrored(MirrorFilter{}), []string{`a"Running"`, `c"Failed"`})

	check.OK(t, f.ApplyRetention(f.ctx, Retention{Detail: time.Hour, Keep: day, MaxSize: 1 << 30}))
	kept := f.mirrored(MirrorFilter{History: true})
	check.Equal(t, "what is kept", kept, []string{`a"Running"`, `c"Running"`, `c"Failed"`})
	check.Equal(t, "before the jump", f.mirrored(MirrorFilter{At: running}), []string{`a"Running"`, `c"Running"`})
	_, err := f.Mirrors(f.ctx, MirrorFilter{Feed: pods, At: first})
	check.Fails(t, err, "retention")
	check.Equal(t, "faults", check.Must(f.Check(f.ctx))(t), nil)
}

func TestABusyMirrorDoesNotCrowdOutTheHistory(t *testing.T) {
	f := newFixture(t, "shop")
	f.find(latest("shop"), model.Synced, "a")
	f.find(latest("shop"), model.Synced, "b")
	noise := make([]byte, 2000)
	for random := rand.NewChaCha8([32]byte{}); DiskUse(f.path) < 6<<20; {
		_, _ = random.Read(noise)
		f.mirror("a", hex.EncodeToString(noise))
	}
	f.mirror("a", "Running")
	check.OK(t, f.ApplyRetention(f.ctx, Retention{Detail: year, Keep: year, MaxSize: 1 << 20}))
	check.Equal(t, "the history", f.lines(HistoryFilter{}), []string{"shop b Synced x1", "shop a Synced x1"})
	check.Equal(t, "the mirror", f.mirrored(MirrorFilter{}), []string{`a"Running"`})
}

func TestAFaultMakesTheMirrorsOfItsNamespaceStale(t *testing.T) {
	f := newFixture(t)
	check.OK(t, f.SetUpsyncs([]model.Upsync{{Name: "pods"}}))
	before := f.mirror("a", "Running")
	stale := func(at model.Time) bool {
		live := f.Alive(model.TimeOf(f.wall), nil)
		return check.Must(live.Mirrors(f.ctx, MirrorFilter{Feed: pods, At: at}))(t)[0].Stale
	}
	condition := model.Condition{Type: model.UpsyncError, Message: "forbidden"}
	failIn := func(namespace string) model.Time {
		at := f.pass(time.Minute)
		check.OK(t, f.SetFaults(pods, []model.FeedFault{{Upsync: "pods", Namespace: namespace, Condition: condition}}))
		return at
	}

	check.Equal(t, "with a fault elsewhere", stale(failIn("signs")), false)
	check.Equal(t, "with a fault here", stale(failIn("shop")), true)
	check.Equal(t, "before the faults", stale(before), false)
	check.Equal(t, "the conditions", check.Must(f.Upsyncs(f.ctx))(t)[0].Conditions, []model.Condition{condition})
}
