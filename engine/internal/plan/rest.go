package plan

import "slices"

// IsAtRest reports whether a decision would stay the same, however much time passed, for as long as the source, the
// configuration and the cluster did. That is so if the cluster matches the target revision, and nothing is awaited.
func IsAtRest(f Facts, d Decision) bool {
	c := f.Target
	if c == nil || c.Incomplete || !f.Loaded || f.State.LoadError != "" || f.Removal != nil {
		return false
	}
	isAmiss := func(o Object) bool { return o.drifted() || o.Unknown || o.Contested }
	matches := len(c.Extras) == 0 && !slices.ContainsFunc(c.Objects, isAmiss)
	syncs := d.Trigger != "" || f.Running != nil || f.Healing || f.OperatorWaiting || f.OperatorReady
	waits := d.Wake > 0 || f.Proof.Pending || f.State.Failure.Count > 0 || OnTrial(f.State, f.Trial.Deadline)
	return matches && !syncs && !waits
}
