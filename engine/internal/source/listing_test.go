package source

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Masterminds/semver/v3"

	"github.com/reckon-cd/reckon/test/check"
)

func TestAQuietPollCostsTheSameWithManyTags(t *testing.T) {
	servers := map[string]func(*fixture) (string, *atomic.Int64){
		"http": func(f *fixture) (string, *atomic.Int64) {
			server := f.http(false)
			return server.URL + "/repo", &server.Bytes
		},
		"ssh": func(f *fixture) (string, *atomic.Int64) {
			server := f.ssh()
			return f.logIn(server), &server.Bytes
		},
	}
	for name, serve := range servers {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			url, sent := serve(f)
			f.commit("one")
			check.OK(t, f.repo.AddTags(t.Context(), 2000))
			f.git("tag v2.0.1")
			costOf := func(poll func()) int64 {
				before := sent.Load()
				poll()
				return sent.Load() - before
			}
			checkAtMost := func(what string, cost, limit int64) {
				if cost > limit {
					t.Errorf("%s took %d bytes, over %d", what, cost, limit)
				}
			}

			for _, revision := range []string{"", "main", "v1.19.99", "2.x"} {
				f.sees(url, revision, "one")
				checkAtMost("a poll of "+revision, costOf(func() { f.sees(url, revision, "one") }), 700)
			}
			f.commit("two")
			checkAtMost("a new commit", costOf(func() { f.sees(url, "main", "two") }), 3000)

			f.fails(url, strings.Repeat("long", 20_000), "over 1024 bytes")
			f.sees(url, "main", "two")

			// The names of all refs are fetched once, for the hint.
			f.fails(url, "mian", `did you mean "main"`)
			checkAtMost("a mistyped branch", costOf(func() { f.fails(url, "mian", `did you mean "main"`) }), 700)
		})
	}
}

func TestAServerThatLosesVersion2IsStillPolled(t *testing.T) {
	f := newFixture(t)
	server := f.http(false)
	for i, isOld := range []bool{false, true, false} {
		server.OldProtocol.Store(isOld)
		f.commit(fmt.Sprint(i))
		f.sees(server.URL+"/repo", "main", fmt.Sprint(i))
	}
}

func TestThePrefixesOfARangeMissNoTagInIt(t *testing.T) {
	const versions = "0.1.0 1 01.2.3 1.0 1.0.4 1.2 1.2.3 1.02.3 1.2.4-rc.1 1.20.0 2.0.0 12.0.0"
	var tags []string
	for _, v := range []string{"", "v"} {
		for _, version := range strings.Fields(versions) {
			tags = append(tags, "app/"+v+version)
		}
	}
	for _, text := range []string{
		"1.x", "v1.*", "1.2.x", "1.02.x", "1.0.x", "1.x.x", "^1.2.0", "^0.1.0", "~1.2.0", "=1.2.3",
		"~1", ">=1.2.0", "1.x || 2.x",
	} {
		constraint := check.Must(semver.NewConstraint(text))(t)
		listed := listing{prefixes: rangePrefixes(text, "app/")}
		for _, tag := range tags {
			_, inRange := highestInRange([]string{strings.TrimPrefix(tag, "app/")}, constraint)
			if inRange && !listed.covers([]string{refTags + tag}) {
				t.Errorf("the range %s has %s, which is not among %s", text, tag, listed.prefixes)
			}
		}
	}
	narrow := listing{prefixes: rangePrefixes("1.2.x", "")}
	check.Equal(t, "1.2.x lists 1.3.0", narrow.covers([]string{refTags + "1.3.0"}), false)
}
