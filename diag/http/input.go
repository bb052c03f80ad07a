package diaghttp

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// pair is one parameter as it was typed, wherever in the request that was.
type pair struct {
	key, value string
	bare       bool // there was no =
	list       bool // the value is a JSON list
}

// input returns the parameters in the query, then those in the body.
func (c *call) input() ([]pair, error) {
	if len(c.r.URL.RawQuery) > maxInputBytes {
		return nil, statusErrorf(http.StatusRequestURITooLong, "the query is over the limit of %s; use * to name many providers at once", parse.FormatSize(maxInputBytes))
	}
	query, err := formPairs(c.r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	body, err := c.readBody()
	if err != nil {
		return nil, err
	}
	more, err := bodyPairs(body, c.r.Header.Get("Content-Type"))
	return append(query, more...), err
}

func (c *call) readBody() ([]byte, error) {
	if c.r.Body == nil || c.r.ContentLength == 0 {
		return nil, nil
	}
	if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, statusErrorf(http.StatusUnsupportedMediaType, "the body is encoded as %s; send it as it is", parse.Quote(encoding))
	}
	tooLarge := fault.TooLarge.Errorf("the body is over the limit of %s; use * to name many providers at once", parse.FormatSize(maxInputBytes))
	if c.r.ContentLength > maxInputBytes {
		return nil, tooLarge
	}
	c.w.beginRead(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(io.LimitReader(c.r.Body, maxInputBytes+1))
	c.w.endRead(err == nil && len(body) <= maxInputBytes)
	switch {
	case err != nil:
		return nil, fault.Invalid.Errorf("the body did not arrive whole within %s; send it again", bodyTimeout)
	case len(body) > maxInputBytes:
		return nil, tooLarge
	case int64(len(body)) < c.r.ContentLength:
		return nil, fault.Invalid.Errorf("the host's middleware has already read the body; put the parameters in the query")
	}
	return body, nil
}

// bodyPairs tells JSON from a form by looking, since curl -d calls everything a form.
func bodyPairs(body []byte, contentType string) ([]pair, error) {
	if _, options, _ := mime.ParseMediaType(contentType); options["boundary"] != "" && bytes.Contains(body, []byte("--"+options["boundary"])) {
		return multipartPairs(multipart.NewReader(bytes.NewReader(body), options["boundary"]))
	}
	text := strings.TrimSpace(decodeText(body))
	switch {
	case text == "" || text == "null":
		return nil, nil
	case strings.HasPrefix(text, "'"):
		return nil, fault.Invalid.Errorf(`the body begins with a single quote, which cmd.exe does not remove; write -d "providers=go.cpu", or send a file with -d @FILE`)
	case strings.ContainsAny(text[:1], "{[\"/`"): // JSON, perhaps pasted with a comment or a code fence
		return jsonPairs(text)
	}
	return formPairs(text)
}

// decodeText drops a byte-order mark, and reads the UTF-16 that Windows PowerShell writes to files.
func decodeText(body []byte) string {
	var order binary.ByteOrder
	switch {
	case len(body) < 2:
	case body[0] == 0xFF && body[1] == 0xFE, body[0] != 0 && body[1] == 0:
		order = binary.LittleEndian
	case body[0] == 0xFE && body[1] == 0xFF, body[0] == 0 && body[1] != 0:
		order = binary.BigEndian
	}
	text := string(body)
	if order != nil {
		units := make([]uint16, len(body)/2)
		for i := range units {
			units[i] = order.Uint16(body[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	return strings.TrimLeft(text, "\uFEFF")
}

// formPairs is url.ParseQuery, except that it keeps a bare semicolon, which
// separates a provider's arguments, and lets a line end a pair.
func formPairs(form string) ([]pair, error) {
	var pairs []pair
	for field := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == '\n' || r == '\r' }) {
		if strings.TrimSpace(field) == "" {
			continue
		}
		key, value, hasValue := strings.Cut(field, "=")
		key, errKey := url.QueryUnescape(key)
		value, errValue := url.QueryUnescape(value)
		if errKey != nil || errValue != nil {
			return nil, fault.Invalid.Errorf("%s has a %% that is not followed by two hex digits; write a percent sign as %%25", parse.Quote(field))
		}
		pairs = append(pairs, pair{key: key, value: value, bare: !hasValue})
	}
	return pairs, nil
}

func jsonPairs(text string) ([]pair, error) {
	members, err := parse.Object([]byte(text))
	if err != nil {
		return nil, fault.Invalid.Errorf("in the body: %w", err)
	}
	var pairs []pair
	for _, m := range members {
		if string(m.Value) == "null" {
			continue
		}
		pairs = append(pairs, pair{key: m.Key, value: parse.Text(m.Value), list: m.Value[0] == '['})
	}
	return pairs, nil
}

// items returns the values of a pair: one, or each element of a JSON list.
func (p pair) items() []string {
	var elements []json.RawMessage
	if !p.list || json.Unmarshal([]byte(p.value), &elements) != nil {
		return []string{p.value}
	}
	items := make([]string, len(elements))
	for i, element := range elements {
		items[i] = parse.Text(element)
	}
	return items
}

func multipartPairs(form *multipart.Reader) ([]pair, error) {
	var pairs []pair
	for {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) {
			return pairs, nil
		}
		var value []byte
		if err == nil {
			value, err = io.ReadAll(part)
		}
		if err != nil {
			return nil, fault.Invalid.Errorf("the multipart body cannot be read (%w); send a plain form or JSON", err)
		}
		pairs = append(pairs, pair{key: part.FormName(), value: decodeText(value)})
	}
}
