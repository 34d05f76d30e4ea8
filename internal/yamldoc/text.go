package yamldoc

import (
	"bytes"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bom = "\xef\xbb\xbf"

// Text returns a text file as UTF-8 with no byte order mark and with \n for line
// ends. It reads UTF-8, and UTF-16 that starts with a mark. Every file that
// Windlass reads as text goes through it.
func Text(file string, data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, inFile(file, pastLimit(0, "is larger than the limit of %d MiB", MaxSize>>20))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, inFile(file, err)
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		// Converting a file to CRLF twice leaves \r\r\n.
		for _, end := range []string{"\r\r\n", "\r\n", "\r"} {
			text = bytes.ReplaceAll(text, []byte(end), []byte("\n"))
		}
	}
	// The decoder turns damage into U+FFFD, which must not pass for the author's text.
	damage := bytes.IndexByte(text, 0)
	if damage < 0 && !utf8.Valid(data) {
		damage = bytes.IndexRune(text, utf8.RuneError)
	}
	if damage >= 0 {
		return nil, Errorf(file, lineAt(text, damage), "is not valid UTF-8, nor UTF-16 with a byte order mark; save the file as UTF-8")
	}
	if bytes.Contains(text, []byte(bom)) {
		// Joining files with cat leaves a mark at the start of each.
		text = bytes.ReplaceAll(bytes.TrimLeft(text, bom), []byte("\n"+bom), []byte("\n"))
	}
	// The copy command of Windows ends what it joins with Ctrl-Z.
	return bytes.TrimSuffix(text, []byte{0x1a}), nil
}

// ReadText reads a file on disk, such as a credential, as Text does.
func ReadText(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return Text(file, data)
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}
