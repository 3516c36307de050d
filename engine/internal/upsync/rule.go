// Package upsync copies objects that are born in a cluster into the store. In this package
// and in the store, a mirror is the copy of one such object, and a feed keeps those of one kind.
//
// Nothing here can write to a cluster, and nothing that syncs reads a mirror. So
// a mirror is never applied, pruned or moved, whatever becomes of its target.
package upsync

// Presence is what a look at a cluster has shown of an object.
type Presence int

// With Unknown the target did not answer, or a list failed.
const (
	Unknown Presence = iota
	Present
	Absent
)

// Facts is all that the fate of one mirror rests on. Where applications are
// placed, and whether the target is cordoned or drained, is not among them.
type Facts struct {
	Presence Presence
	// Mirrored is set if it has a mirror, and Moved if the object is no longer at that one's version.
	Mirrored, Moved bool
	// Managed is set if an application owns it, and Deleting if it is on its way out.
	Managed, Deleting bool
}

// Fate is what becomes of a mirror.
type Fate string

// The fates.
const (
	Keep  Fate = "keep"
	Write Fate = "write"
	End   Fate = "end"
)

// Decide is the upsync rule for a target that exists. The mirrors of one that has been removed go with it.
func Decide(f Facts) Fate {
	switch unwanted := f.Presence == Absent || f.Managed; {
	case f.Presence == Unknown:
		return Keep
	case unwanted && f.Mirrored:
		return End
	case unwanted, f.Deleting && !f.Mirrored, f.Mirrored && !f.Moved:
		return Keep
	}
	return Write
}
