package store

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestADeltaGivesTheTextBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		part := rapid.SliceOfN(rapid.ByteRange('a', 'c'), 0, 200)
		start, end := part.Draw(t, "start"), part.Draw(t, "end")
		base := bytes.Join([][]byte{start, part.Draw(t, "old"), end}, nil)
		text := bytes.Join([][]byte{start, part.Draw(t, "new"), end}, nil)
		check.Equal(t, "the text", check.Must(applyDelta(base, check.Must(makeDelta(base, text))(t)))(t), text)
	})
}

func TestADamagedDeltaIsAnError(t *testing.T) {
	for _, delta := range [][]byte{nil, {9, 0, plainMiddle}, {2, 2, plainMiddle}, {0, 0, deflatedMiddle, 0xff}} {
		_, err := applyDelta([]byte("abc"), delta)
		check.Fails(t, err, "damaged")
	}
}

// padding makes a manifest long enough for its next versions to be stored as deltas.
var padding = func() string {
	var text strings.Builder
	for i := range 200 {
		fmt.Fprint(&text, i*7919)
	}
	return text.String()
}()

// deploy records some objects, given as name and value, and then a comparison. An empty value deletes one.
func (f *fixture) deploy(whole bool, objects map[string]string) model.Time {
	f.Helper()
	d := model.Deployment{Objects: map[model.ResourceKey][]byte{}, Whole: whole}
	for name, value := range objects {
		key := resource(name, model.Synced).ResourceKey
		if d.Objects[key] = nil; value != "" {
			d.Objects[key] = []byte(name + "=" + value + padding)
		}
	}
	check.OK(f, f.SaveApp("shop", model.AppChange{Deployed: []model.Deployment{d}}))
	f.find(latest("shop"), model.Synced, fmt.Sprint(objects))
	return model.TimeOf(f.wall)
}

func (f *fixture) deployedAt(at model.Time) (objects []string) {
	f.Helper()
	for _, object := range check.Must(f.DeployedAt(f.ctx, "shop", at))(f) {
		objects = append(objects, strings.TrimSuffix(string(object), padding))
	}
	return objects
}

func TestWhatWasDeployedAtEachMoment(t *testing.T) {
	f := newFixture(t, "shop")
	f.find(latest("shop"), model.OutOfSync, "a")
	_, err := f.DeployedAt(f.ctx, "shop", model.TimeOf(f.wall))
	check.Equal(t, "whether nothing had been", errors.Is(err, ErrNothingDeployed), true)

	want := map[model.Time][]string{
		f.deploy(true, map[string]string{"a": "1", "b": "1"}):  {"a=1", "b=1"},
		f.deploy(false, map[string]string{"a": "2"}):           {"a=2", "b=1"},
		f.deploy(true, map[string]string{"a": "2", "c": "1"}):  {"a=2", "c=1"},
		f.deploy(false, map[string]string{"a": "3", "c": ""}):  {"a=3"},
		f.deploy(true, map[string]string{"a": "1", "b": "22"}): {"a=1", "b=22"},
	}
	for at, objects := range want {
		check.Equal(t, at.String(), f.deployedAt(at), objects)
	}
	sizes := check.Must(f.Query(f.ctx, `SELECT count(*), max(length(body)) FROM manifests WHERE base NOT NULL`))(t)
	check.Equal(t, "the deltas, and the longest", sizes.Rows, [][]any{{int64(3), int64(5)}})
}

func TestRetentionLeavesTheManifestsThatStillHold(t *testing.T) {
	f := newFixture(t, "shop")
	f.deploy(true, map[string]string{"a": "1", "b": "1", "c": "1"})
	f.deploy(true, map[string]string{"a": "2", "b": "1"})
	old := f.deploy(true, map[string]string{"a": "3", "b": "1"})
	f.pass(100 * time.Hour)
	f.find(latest("shop"), model.Synced, "b")
	kept := model.TimeOf(f.wall)
	now := f.deploy(true, map[string]string{"a": "4", "b": "1"})

	check.OK(t, f.ApplyRetention(f.ctx, Retention{Detail: time.Hour, Keep: 10 * time.Hour, MaxSize: 1 << 30}))
	check.Equal(t, "faults", check.Must(f.Check(f.ctx))(t), nil)
	check.Equal(t, "within the retention", f.deployedAt(kept), []string{"a=3", "b=1"})
	check.Equal(t, "now", f.deployedAt(now), []string{"a=4", "b=1"})
	_, err := f.DeployedAt(f.ctx, "shop", old)
	check.Equal(t, "whether the older has gone", errors.Is(err, ErrNothingDeployed), true)
	rows := check.Must(f.Query(f.ctx, `SELECT count(*) FROM manifests`))(t).Rows
	check.Equal(t, "the rows: three of a, with its base, and one of b", rows[0][0], any(int64(4)))
}
