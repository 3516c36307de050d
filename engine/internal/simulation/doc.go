// Package simulation holds only tests. They run the real manager, reconcilers, claims, plan and
// store against a model cluster and model repositories, under the fake clock of testing/synctest.
//
// A seed draws commits, faults, hand edits, commands and restarts. Whatever they are, no
// object that git still wants may be deleted, and all must converge once the faults stop.
// RECKON_SEEDS says how many seeds to run, and RECKON_SEED which is the first.
package simulation
