package main

import (
	"errors"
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

// publish prints the tables, and writes them and the chart to their files.
func publish(results Results, o options, out io.Writer) error {
	tables := results.tables()
	chart, err := results.chart()
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%s\nThe tables and the chart are in %s.\n", tables, o.out)
	err = errors.Join(
		os.WriteFile(filepath.Join(o.out, "table.md"), []byte(tables), 0o644),
		os.WriteFile(filepath.Join(o.out, "chart.svg"), chart, 0o644),
	)
	if err != nil || o.page == "" {
		return err
	}
	before, after, err := splitPage(o.page)
	if err != nil {
		return err
	}
	picture := strings.TrimSuffix(o.page, filepath.Ext(o.page)) + ".svg"
	page := fmt.Sprintf("%s%s\n\n![Time, API requests and peak memory of Windlass and its peers](%s)\n\n%s\n%s%s",
		before, beginMark, filepath.Base(picture), tables, endMark, after)
	return errors.Join(os.WriteFile(picture, chart, 0o644), os.WriteFile(o.page, []byte(page), 0o644))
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
