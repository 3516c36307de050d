package hub

import (
	"fmt"
	"slices"

	hubstore "github.com/reckon-cd/reckon/store/hub"
	"github.com/reckon-cd/reckon/store/model"
)

// This file holds the hub's decisions. They are pure.

// Refusal is the error for a report that the hub will not take from this sender. Its message has the remedy.
type Refusal struct {
	Message string
	// Concerns names the site whose operator should hear of it, if any.
	Concerns string
	// Contests is set if the sender has that site's key and name, and so may be the true one.
	Contests bool
}

func (r *Refusal) Error() string { return r.Message }

const newKeyRemedy = "give it a site.name of its own and delete private/site.key in its state folder"

var (
	errNotEnrolled = &Refusal{Message: "this site is not enrolled, and has shown no token; " +
		"put one from 'reckon hub token create' in the file that hub.tokenFile names"}
	errRevoked = &Refusal{Message: "this site has been revoked; " +
		"to enrol it again, delete private/site.key in its state folder"}
)

// checkToken refuses a token that cannot enrol a site. The zero Token stands for one that the hub does not know.
func checkToken(token model.Token) error {
	const remedy = "; make one with 'reckon hub token create', and put it in the file that hub.tokenFile names"
	switch {
	case token.ID == "":
		return &Refusal{Message: "the site's token is not one of this hub's" + remedy}
	case token.RevokedAt != 0:
		return &Refusal{Message: "the token " + token.ID + " has been revoked" + remedy}
	case token.Use != model.EnrolToken:
		return &Refusal{Message: "the token " + token.ID + " only reads" + remedy}
	}
	return nil
}

func nameTaken(name string) error {
	const format = "a second node has tried to enrol as %s; give it a site.name of its own, " +
		"or if it replaces the first, run 'reckon hub sites revoke %[1]s'"
	return &Refusal{Message: fmt.Sprintf(format, name), Concerns: name}
}

// checkName refuses a key that reports under another name than it enrolled with.
func checkName(site hubstore.Site, name string) error {
	if name == site.Name {
		return nil
	}
	const format = "a node that calls itself %s has the key of %s; if it is a clone of that disk, %s, " +
		"and if it was only renamed, set site.name to %[2]s"
	return &Refusal{Message: fmt.Sprintf(format, name, site.Name, newKeyRemedy), Concerns: site.Name}
}

// forkOf returns a Fork unless a history goes on from the head that the hub last heard of.
func forkOf(lineage model.Lineage, head, formerHead model.Cursor) *Fork {
	if head.Epoch == "" || lineage.Contains(head) {
		return nil
	}
	return &Fork{TwoNodes: lineage.Contains(formerHead)}
}

// checkFork tells a restore from a clone. Both go on from an earlier state with the same key, but after a restore
// the history that the hub knows falls silent. So a fork is accepted once the site is silent.
// A site that reports by file is silent for days anyway, so its fork is accepted unless there are signs of two nodes.
func checkFork(site hubstore.Site, fork Fork) error {
	if site.Silent || site.ByFile && !fork.TwoNodes {
		return nil
	}
	ifRestored := "it is accepted once it has missed its reports"
	if site.ByFile {
		ifRestored = "set its clock right, restart it and export again"
	}
	const format = "two histories have turned up under the name %s, so it counts as stale. " +
		"If a disk was cloned, find the copy, which need not be the node that is refused, and %s. " +
		"If the site was restored from a backup, %s"
	message := fmt.Sprintf(format, site.Name, newKeyRemedy, ifRestored)
	return &Refusal{Message: message, Concerns: site.Name, Contests: true}
}

// problemAfterFork is what the site's operator is told once a fork has been accepted.
func problemAfterFork(fork Fork) string {
	if !fork.TwoNodes {
		return ""
	}
	return "two nodes seem to take turns under this name; on the clone, " + newKeyRemedy
}

// ranSideBySide reports whether a file and the hub's last report came from two epochs that were running at once.
// One node cannot do that, unless its clock was set back.
func ranSideBySide(p hubstore.Progress, lineage model.Lineage, writtenAt model.Time) bool {
	head := lineage.Head()
	if p.Head.Epoch == "" || head.Epoch == p.Head.Epoch || lineage.Contains(p.Head) {
		return false
	}
	return head.EpochBegan < p.SentAt && p.Head.EpochBegan < writtenAt
}

// isLate reports whether a file is no newer than what the hub has heard. held lists the hub's cursors.
func isLate(p hubstore.Progress, held []model.Cursor, lineage model.Lineage, writtenAt model.Time) bool {
	head := lineage.Head()
	switch {
	case p.Head.Epoch == "":
		return false
	case head.Epoch == p.Head.Epoch:
		return head.Position <= p.Head.Position
	case lineage.Contains(p.Head):
		return false
	case model.Lineage(held).Contains(head):
		return true
	}
	// The file and the hub are on two sides of a restore, and only the site's clock can say which came last.
	return writtenAt <= p.SentAt
}

// newRecords returns those of a batch's records that lie beyond a position, and are of a kind that this release knows.
func newRecords(batch model.Batch, held int64) []model.Record {
	return slices.DeleteFunc(slices.Clone(batch.Records), func(r model.Record) bool {
		return r.Position <= held || r.Header().Kind == ""
	})
}

// closeAsUnreported ends a record of which the site will say no more, since a restore or its retention has taken it.
func closeAsUnreported(r *model.Record, at model.Time) {
	header := r.Header()
	if !header.Open {
		return
	}
	at = max(at, header.BeganAt, 1)
	switch header.Kind {
	case model.KindSync:
		r.Sync.Phase, r.Sync.FinishedAt = model.Interrupted, at
		r.Sync.Message = "the site has not reported how this sync ended"
	case model.KindDrift:
		r.Drift.Resolution, r.Drift.ResolvedAt = model.Unreported, at
	case model.KindCause:
		r.Cause.EndedAt = at
	}
}
