package check

import (
	"cmp"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

// Torture returns how often a crash test kills the process at each stage, and a random source that is seeded for
// that test. RECKON_KILLS and RECKON_SEED change them.
func Torture(t testing.TB) (kills int, random *rand.Rand) {
	t.Helper()
	kills = Must(strconv.Atoi(cmp.Or(os.Getenv("RECKON_KILLS"), "3")))(t)
	seed := Must(strconv.ParseUint(cmp.Or(os.Getenv("RECKON_SEED"), "1"), 10, 64))(t)
	testSeed := uint64(crc32.ChecksumIEEE([]byte(t.Name())))
	return kills, rand.New(rand.NewPCG(seed, testSeed)) //nolint:gosec // A failure must be repeatable.
}
