package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	beginMark = "<!-- bench:begin -->"
	endMark   = "<!-- bench:end -->"
)

func publish(_ Results, o options, out io.Writer) error {
	_, err := fmt.Fprintln(out, "Results are in", filepath.Join(o.out, "results.json"))
	return err
}

// splitPage returns what a page has before and after its generated part.
func splitPage(file string) (before, after string, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(data), beginMark)
	_, after, found := strings.Cut(rest, endMark)
	if !found {
		return "", "", fmt.Errorf("%s needs a line %s, and after it %s", file, beginMark, endMark)
	}
	return before, after, nil
}
