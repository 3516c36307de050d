package hub

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestOnlyALiveEnrolmentTokenEnrols(t *testing.T) {
	h := newTestHub(t)
	reading, _ := h.newToken(model.ReadToken)
	revoked, id := h.newToken(model.EnrolToken)
	check.Equal(t, "the id of a token", TokenID(revoked), id)
	check.OK(t, h.db.RevokeToken(t.Context(), id))

	n := h.newNode("harbour")
	for token, want := range map[string]string{
		"":                                  "has shown no token",
		"reckon-AAAAAAAAAAAAAAAAAAAAAAAAAA": "not one of this hub's",
		reading:                             "only reads",
		revoked:                             "has been revoked",
	} {
		n.id.Token = token
		check.Fails(t, n.tryReport(), want, "reckon hub token create")
	}
	check.Equal(t, "the sites", h.query(`select name from sites`), nil)
	check.Lacks(t, h.query(`select string_agg(t::text, '') from reckon_hub.tokens t`)[0], h.token, reading, revoked)

	n.id.Token = h.token
	n.report()
	check.OK(t, h.db.RevokeToken(t.Context(), TokenID(h.token)))
	n.id.Token = ""
	n.restart()
	n.report()
}

func TestOneSiteCannotWriteAsAnother(t *testing.T) {
	h := newTestHub(t)
	harbour, other := h.newNode("harbour"), h.newNode("other")
	harbour.deploy("a")
	other.deploy("forged")
	harbour.report()
	other.report()

	other.id.Name = "harbour"
	check.Fails(t, other.tryReport(), "has the key of other", "site.name")
	namesake := h.newNode("harbour")
	namesake.deploy("forged")
	check.Fails(t, namesake.tryReport(), "a second node", "reckon hub sites revoke harbour")
	_, err := Import(t.Context(), h.db, bytes.NewReader(namesake.export()))
	check.Fails(t, err, "a second node")

	// An enrolment that was overheard is of no use with another key.
	thief := h.newNode("third")
	stolen := Report{Site: "third", Enrolment: Identity{Name: "third", Key: other.id.Key, Token: h.token}.enrolment()}
	_, err = h.Post(t.Context(), check.Must(seal(stolen, thief.id.Key))(t))
	check.Fails(t, err, "not enrolled")

	harbour.hubHasTheSame()
	check.Contains(t, h.site("harbour").Problem, "a second node")
}

func TestARevokedSiteIsRefusedAndCanBeReplaced(t *testing.T) {
	h := newTestHub(t)
	old := h.newNode("harbour")
	old.deploy("a")
	old.report()
	check.OK(t, h.db.RevokeSite(t.Context(), "harbour"))
	check.Fails(t, old.tryReport(), "has been revoked")
	check.Equal(t, "statuses", h.statuses(), nil)

	replacement := h.newNode("harbour")
	replacement.wall = old.wall
	replacement.deploy("b")
	replacement.report()
	check.Fails(t, old.tryReport(), "has been revoked")
	check.Equal(t, "the syncs", revisionsOf(h.syncs("harbour")), []string{"b Succeeded", "a Succeeded"})
}

func TestACloneIsRefusedWhileTheOriginalReports(t *testing.T) {
	h := newTestHub(t)
	original := h.newNode("harbour")
	original.deploy("a")
	original.report()
	clone := original.clone()
	original.deploy("b")
	original.report()

	clone.deploy("cloned")
	for range 2 {
		check.Fails(t, clone.tryReport(), "clone", "delete private/site.key")
		original.restart()
		original.report()
	}
	original.hubHasTheSame()
	check.Contains(t, h.site("harbour").Problem, "clone")
	// The hub cannot know that it has sided with the original.
	check.Equal(t, "stale while two nodes report", h.statuses()[0].Stale, true)

	clone.id = Identity{Name: "second", Key: h.newNode("second").id.Key, Token: h.token}
	clone.report()
	clone.hubHasTheSame()
	h.pass(4 * time.Minute)
	original.report()
	check.Equal(t, "stale after the remedy", h.site("harbour").Stale, false)
}

func TestAClonesFileIsRefusedWhicheverWasWrittenFirst(t *testing.T) {
	for name, cloneExportsAfter := range map[string]time.Duration{"earlier": time.Minute, "later": 2 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			h := newTestHub(t)
			original := h.newNode("harbour")
			original.deploy("a")
			clone := original.clone()
			original.pass(time.Hour)
			original.deploy("b")
			h.mustImport(original.export())

			clone.pass(cloneExportsAfter)
			clone.deploy("cloned")
			_, err := Import(t.Context(), h.db, bytes.NewReader(clone.export()))
			check.Fails(t, err, "clone")
			original.hubHasTheSame()
		})
	}
}

func TestACloneThatWasTakenForARestoreIsNoticedWhenTheOriginalIsBack(t *testing.T) {
	h := newTestHub(t)
	original := h.newNode("harbour")
	original.deploy("a")
	clone := original.clone()
	original.deploy("b")
	original.report()
	h.pass(time.Hour)
	clone.report()
	check.Fails(t, original.tryReport(), "clone")

	h.pass(time.Hour)
	original.report()
	check.Contains(t, h.site("harbour").Problem, "take turns")
}

func TestAReportThatIsPlayedAgainDoesNotMakeASiteFresh(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	n.report()
	n.report()
	h.pass(time.Hour)
	for _, frame := range h.frames {
		check.Must(h.Post(t.Context(), frame))(t)
	}
	check.Equal(t, "stale", h.site("harbour").Stale, true)
}

func TestATokenFileMayBeSavedInAnyWay(t *testing.T) {
	const token = "reckon-ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	utf16 := check.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(token + "\r\n"))(t)
	file := filepath.Join(t.TempDir(), "token")
	for _, content := range []string{token, token + "\n", "\ufeff " + token + "\r\n", `"` + token + `"`, utf16} {
		check.OK(t, os.WriteFile(file, []byte(content), 0o600))
		check.Equal(t, "the token", check.Must(ReadToken(file))(t), token)
	}
	check.OK(t, os.WriteFile(file, []byte(token[:20]), 0o600))
	_, err := ReadToken(file)
	check.Fails(t, err, file, "holds no token")
}
