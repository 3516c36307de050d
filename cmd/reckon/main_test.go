package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-cd/reckon/cmd/reckon/internal/timearg"
	"github.com/reckon-cd/reckon/engine"
	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
	"github.com/reckon-cd/reckon/test/lab"
)

func TestMain(m *testing.M) {
	engine.ServeIfWorker()
	testscript.Main(m, map[string]func(){"reckon": main})
}

// TestTranscripts runs the commands that need no cluster.
func TestTranscripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			paths := map[string]string{
				"RECKON_CONFIG": "config",
				"RECKON_STATE":  "state",
				"KUBECONFIG":    "kubeconfig",
				"HOME":          "home",
			}
			for name, path := range paths {
				env.Setenv(name, filepath.Join(env.WorkDir, path))
			}
			env.Setenv("TZ", "UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "commit": commit},
	})
}

// exits STATUS ARGUMENT... runs reckon and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, arguments []string) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("reckon", arguments[1:]...)); ok {
		status = exit.ExitCode()
	}
	if strconv.Itoa(status) != arguments[0] {
		ts.Fatalf("the exit status is %d", status)
	}
}

// commit DIR makes a repository of a folder, and commits all that is in it.
func commit(ts *testscript.TestScript, _ bool, arguments []string) {
	repo, err := lab.NewRepo(context.Background(), ts.MkAbs(arguments[0]))
	ts.Check(err)
	_, err = repo.Commit(context.Background(), "Change", nil)
	ts.Check(err)
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 14, 12, 0, 0, 0, time.FixedZone("site", 3600))
	for text, want := range map[string]string{
		"2026-03-01T03:10:00.5Z": "2026-03-01T03:10:00.500Z",
		"2026-03-01":             "2026-02-28T23:00:00.000Z",
		"2026-03-01 03:10":       "2026-03-01T02:10:00.000Z",
		"90m":                    "2026-03-14T09:30:00.000Z",
		"3d":                     "2026-03-11T11:00:00.000Z",
		"1w2h ago":               "2026-03-07T09:00:00.000Z",
	} {
		check.Equal(t, text, check.Must(timearg.Parse(text, now))(t).String(), want)
	}
	for _, text := range []string{"01/02/2026", "yesterday", "-3d", "2026-02-30", ""} {
		_, err := timearg.Parse(text, now)
		check.Fails(t, err, "RFC 3339", "a local date", "an age")
	}
}

func TestFindFolder(t *testing.T) {
	present := t.TempDir()
	missing := filepath.Join(present, "missing")
	unreadable := filepath.Join(present, "loop")
	check.OK(t, os.Symlink(unreadable, unreadable))
	t.Setenv("HOME", "/home/ann")
	tests := map[string]struct{ chosen, system, xdg, want string }{
		"the flag comes first":          {chosen: "/chosen", system: present, want: "/chosen"},
		"then the system's folder":      {system: present, xdg: "/xdg", want: present},
		"even if it cannot be examined": {system: unreadable, xdg: "/xdg", want: unreadable},
		"then the XDG variable":         {system: missing, xdg: "/xdg", want: "/xdg/reckon"},
		"unless that is relative":       {system: missing, xdg: "xdg", want: "/home/ann/.config/reckon"},
	}
	for name, tt := range tests {
		t.Setenv("XDG_CONFIG_HOME", tt.xdg)
		check.Equal(t, name, check.Must(findFolder(tt.chosen, tt.system, "XDG_CONFIG_HOME", ".config"))(t), tt.want)
	}
}

func TestADeletionIsSelectedWithItsObject(t *testing.T) {
	labelled := func(app string) model.Mirror {
		return model.Mirror{Copy: model.Copy{Object: []byte(`{"metadata": {"labels": {"app": "` + app + `"}}}`)}}
	}
	gone := model.Mirror{Gone: true}
	history := []model.Mirror{labelled("signs"), gone, labelled("till"), gone}
	got := selectByLabels(history, labels.SelectorFromSet(labels.Set{"app": "till"}))
	check.Equal(t, "the selection", got, []model.Mirror{labelled("till"), gone})
}
