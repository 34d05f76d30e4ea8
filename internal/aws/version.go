package aws

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/windlass-cd/windlass/internal/resource"
)

func compareVersions(a, b string) int {
	numbers := func(version string) []int {
		return each(strings.Split(version, "."), func(part string) int {
			n, _ := strconv.Atoi(part) // validation has seen to the form
			return n
		})
	}
	return slices.Compare(numbers(a), numbers(b))
}

// judgeEngine lets a version go up, for good, and never down.
func judgeEngine(step *resource.Step, engine, have, want string) error {
	if have == want {
		return nil
	}
	if compareVersions(want, have) < 0 {
		return fmt.Errorf("runs %s %s and cannot go back to %s", engine, have, want)
	}
	irreversible(step, "upgrades %s from %s to %s, which cannot be undone", engine, have, want)
	return nil
}
