package aws

import (
	"maps"
	"slices"
)

func each[From, To any](list []From, convert func(From) To) []To {
	var converted []To
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

// find returns the first item that matches, or nil.
func find[T any](list []T, matches func(T) bool) *T {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return &list[i]
	}
	return nil
}

// without returns, once each, the items of a list that others lacks.
func without[T comparable](list, others []T) (rest []T) {
	for _, item := range list {
		if !slices.Contains(others, item) && !slices.Contains(rest, item) {
			rest = append(rest, item)
		}
	}
	return rest
}

// apart returns what only want has, and what only have has.
func apart[T comparable](want, have []T) (add, drop []T) {
	return without(want, have), without(have, want)
}

func sameSet[T comparable](a, b []T) bool {
	add, drop := apart(a, b)
	return len(add)+len(drop) == 0
}

// keysOfBoth returns the keys that either map has, sorted.
func keysOfBoth(a, b map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// inTurn makes one call for each item, and stops at the first error.
func inTurn[T any](items []T, call func(T) error) error {
	for _, item := range items {
		if err := call(item); err != nil {
			return err
		}
	}
	return nil
}
