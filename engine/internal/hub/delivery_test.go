package hub

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon-cd/reckon/store/model"
	"github.com/reckon-cd/reckon/test/check"
)

func TestEveryKindOfRecordArrivesAndIsKeptUpToDate(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	running := n.beginSync("b")
	n.drift(2)
	crashing := finding("shop", "b", model.Degraded)
	crashing.Causes = []model.Cause{{
		ID: "c1", ResourceKey: till, Reason: model.ReasonCrashLoop, Message: "said \x00 and \\u0000", ExitCode: new(3),
		FirstSeenAt: model.TimeOf(n.wall),
	}}
	n.record(crashing)
	n.report()
	n.hubHasTheSame()
	check.Equal(t, "causes", h.query(`select reason, message, exit_code, ended_at is null from causes`),
		[]string{"[CrashLoopBackOff said \ufffd and \\u0000 3 true]"})

	n.finishSync(running)
	n.drift(3)
	n.drift(0)
	n.record(finding("shop", "b", model.Healthy))
	n.restart()
	n.poll("shop")
	n.report()
	n.hubHasTheSame()
	check.Equal(t, "ended causes", h.query(`select ended_at is not null from causes`), []string{"[true]"})
	check.Equal(t, "outcomes", h.query(`select revision, health, images ->> 0 from outcomes order by id`),
		[]string{
			"[a Healthy shop/till:a]", "[b Degraded shop/till:b]", "[b Healthy shop/till:b]",
			// The first after a restart is sent though it is the same.
			"[b Healthy shop/till:b]",
		})
	check.Equal(t, "images", h.query(`select site, app, image from images`), []string{"[harbour shop shop/till:b]"})
}

// Seeds stand for interleavings of work, lost messages, restarts, restores of the hub, and files in any order.
func TestEachRecordArrivesExactlyOnce(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newTestHub(t)
			random := rand.New(rand.NewPCG(seed, 0))
			sometimes := func() bool { return random.IntN(5) == 0 }
			h.loseRequest, h.loseReply = sometimes, sometimes
			n, dump := h.newNode("harbour"), h.backUp()

			var running *model.Sync
			var files [][]byte
			for step := range 120 {
				switch choice := random.IntN(60); {
				case choice < 15 && running == nil:
					running = n.beginSync(fmt.Sprint("r", step))
				case choice < 15:
					n.finishSync(running)
					n.record(finding("shop", running.Revision, model.Healthy))
					running = nil
				case choice < 30:
					n.pass(time.Duration(random.IntN(2)) * 11 * time.Second)
					n.drift(random.IntN(3))
				case choice < 45:
					if err := n.tryReport(); err != nil {
						check.Fails(t, err, errLinkDown.Error())
					}
				case choice < 50:
					n.restart()
					running = nil
				case choice < 54:
					files = append(files, n.export())
				case choice < 58 && len(files) > 0:
					h.mustImport(files[random.IntN(len(files))])
				case choice == 58:
					dump = h.backUp()
				case choice == 59:
					h.restore(dump)
				}
			}

			h.loseRequest, h.loseReply = nil, nil
			n.report()
			n.hubHasTheSame()
			site := h.site("harbour")
			check.Equal(t, "what is amiss", fmt.Sprint(site.Gaps, site.Problem, site.CatchingUp), "[]false")
		})
	}
}

func TestARestoredSiteLosesNothingAndRepeatsNothing(t *testing.T) {
	for name, deliver := range map[string]func(*testNode){
		"over a link": (*testNode).report,
		"by file":     func(n *testNode) { n.hub.mustImport(n.export()) },
	} {
		t.Run(name, func(t *testing.T) {
			h := newTestHub(t)
			n := h.newNode("harbour")
			n.deploy("a")
			straddling := n.beginSync("b")
			backup := n.backUp()
			n.finishSync(straddling)
			n.deploy("c")
			n.beginSync("d")
			n.drift(2)
			deliver(n)

			// The sync of e gets the id that the sync of c had.
			n.restore(backup)
			n.deploy("e")
			h.pass(time.Hour)
			deliver(n)
			check.Equal(t, "the syncs", revisionsOf(h.syncs("harbour")),
				[]string{"e Succeeded", "d Interrupted", "c Succeeded", "b Succeeded", "a Succeeded"})
			check.Equal(t, "the drift", h.query(`select resolution from drift`), []string{"[unreported]"})
			check.Equal(t, "the revision", h.statuses()[0].Revision, "e")
			check.Equal(t, "the problem", h.site("harbour").Problem, "")
		})
	}
}

func TestAFileFromBeforeARestoreOnlyAddsWhatTheSiteForgot(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	backup := n.backUp()
	n.deploy("b")
	before := n.export()
	n.restore(backup)
	n.deploy("c")
	h.mustImport(n.export())

	check.Equal(t, "late", h.mustImport(before).Late, true)
	check.Equal(t, "the revision", h.statuses()[0].Revision, "c")
	check.Equal(t, "the syncs", revisionsOf(h.syncs("harbour")), []string{"c Succeeded", "b Succeeded", "a Succeeded"})
}

func TestWhatRetentionTookBeforeItWasSentIsAGap(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	n.deploy("b")
	// This run is no change of outcome, and so is not sent. Its deletion is no gap either.
	n.record(finding("shop", "b", model.Healthy))
	n.record(finding("shop", "b", model.Healthy))
	n.drift(2)
	n.report()
	n.expire()
	n.report()
	check.Equal(t, "the node's syncs", revisionsOf(n.syncs()), []string{"b Succeeded"})
	check.Equal(t, "gaps when all had been sent", h.site("harbour").Gaps, nil)

	n.drift(0)
	n.deploy("c")
	n.deploy("d")
	oldestKept := model.TimeOf(n.wall)
	n.expire()
	n.deploy("e")
	n.report()
	n.restart()
	n.report()
	check.Equal(t, "the syncs", revisionsOf(h.syncs("harbour")),
		[]string{"e Succeeded", "d Succeeded", "b Succeeded", "a Succeeded"})
	check.Equal(t, "the drift whose end was deleted", h.query(`select resolution from drift`), []string{"[unreported]"})
	gaps := h.site("harbour").Gaps
	if len(gaps) != 1 || gaps[0].Since == 0 || gaps[0].Until != oldestKept {
		t.Fatalf("the gaps are %+v; want one up to the deployment of d", gaps)
	}
}

func TestAGapAfterARestoreIsNotHiddenByWhatTheSiteSentBefore(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	backup := n.backUp()
	for i := range 10 {
		n.deploy(fmt.Sprint("before-", i))
	}
	n.report()

	n.restore(backup)
	for _, revision := range []string{"b", "c", "d"} {
		n.deploy(revision)
	}
	n.expire()
	h.pass(time.Hour)
	n.report()
	check.Equal(t, "the gaps", len(h.site("harbour").Gaps), 1)
}

func TestABacklogGoesInBoundedPiecesAfterTheStatus(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	for i := range 110 {
		sync := n.beginSync(fmt.Sprint("r", i))
		sync.Message = strings.Repeat("x", 8<<10)
		n.finishSync(sync)
		// More restarts than one batch passes.
		n.restart()
	}
	n.deploy("last")
	h.loseRequest = func() bool { return len(h.frames) == 2 }
	check.Fails(t, n.tryReport(), errLinkDown.Error())
	check.Equal(t, "the revision after one report", h.statuses()[0].Revision, "last")
	check.Equal(t, "the syncs after one report", h.syncs("harbour"), nil)
	check.Equal(t, "catching up", h.site("harbour").CatchingUp, true)

	h.loseRequest = nil
	n.report()
	n.hubHasTheSame()
	check.Equal(t, "catching up", h.site("harbour").CatchingUp, false)
	for _, frame := range h.frames {
		if weight := weightOf(check.Must(unseal(frame))(t).Report); weight > pieceWeight+itemWeight {
			t.Fatalf("a report weighs %d", weight)
		}
	}
}

func TestManyRestartsWithNoRecordsDoNotStopTheFeed(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	for range 105 {
		n.restart()
	}
	n.deploy("b")
	n.report()
	n.hubHasTheSame()
}

func TestAHugeSyncIsShortenedAndBlocksNothing(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	huge := n.beginSync("a")
	value := fmt.Appendf(nil, "%q", strings.Repeat("v", 60<<10))
	huge.Resources[0].Fields = slices.Repeat([]model.FieldChange{{Path: "data.x", After: value}}, 100)
	n.finishSync(huge)
	n.deploy("b")
	n.report()
	check.Equal(t, "the syncs",
		h.query(`select revision, shortened, jsonb_array_length(resources) from syncs order by id`),
		[]string{"[a true 1]", "[b false 1]"})
}

func TestAnOlderOrRepeatedFileChangesNothing(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	n.drift(2)
	running := n.beginSync("b")
	older := n.export()
	n.finishSync(running)
	n.drift(0)
	n.restart()
	n.deploy("c")
	newer := n.export()

	check.Equal(t, "late", h.mustImport(newer).Late, false)
	h.pass(8 * 24 * time.Hour)
	for _, file := range [][]byte{older, newer, older} {
		check.Equal(t, "late", h.mustImport(file).Late, true)
		n.hubHasTheSame()
		check.Equal(t, "the revision", h.statuses()[0].Revision, "c")
		check.Equal(t, "stale", h.site("harbour").Stale, true)
	}
	first := check.Must(check.Must(newFileReader(bytes.NewReader(newer)))(t).next())(t)
	text := string(check.Must(json.Marshal(first.Report))(t))
	check.Contains(t, text, "enrolment")
	check.Lacks(t, text, h.token, base64.StdEncoding.EncodeToString([]byte(h.token)))
}

func TestADamagedFileChangesNothing(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	file := n.export()
	second := bytes.LastIndex(file, []byte(frameMark)) - 4
	flipped := slices.Clone(file)
	flipped[len(file)-10] ^= 1
	n.deploy("b")
	other := n.export()
	otherEnd := other[bytes.LastIndex(other, []byte(frameMark))-4:]

	for name, tt := range map[string]struct {
		file []byte
		want string
	}{
		"empty":                   {nil, "not a file from 'reckon export'"},
		"something else":          {[]byte("SQLite format 3\x00 and so on"), "not a file from 'reckon export'"},
		"cut inside a frame":      {file[:len(file)-1], "cut short"},
		"cut between frames":      {file[:second], "cut short"},
		"one bit changed":         {flipped, "altered or damaged"},
		"two files in one":        {slices.Concat(file, other), "goes on after its end"},
		"the end of another file": {slices.Concat(file[:second], otherEnd), "damaged"},
	} {
		_, err := Import(t.Context(), h.db, bytes.NewReader(tt.file))
		check.Fails(t, err, tt.want)
		check.Equal(t, "sites after "+name, h.query(`select name from sites`), nil)
	}
}

func TestTheHubKeepsWhatIsOpenAndDropsWhatEndedLongAgo(t *testing.T) {
	h := newTestHub(t)
	n := h.newNode("harbour")
	n.deploy("a")
	n.drift(2)
	n.report()
	h.pass(401 * 24 * time.Hour)
	n.deploy("b")
	n.report()

	check.OK(t, h.db.ApplyRetention(t.Context()))
	check.Equal(t, "the syncs", revisionsOf(h.syncs("harbour")), []string{"b Succeeded"})
	check.Equal(t, "the drift", h.drifts("harbour"), n.drifts())
}
