package secret

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// outlined indents a text's lines as the runtime does those of a panic's value.
func outlined(text string) string {
	var o Outline
	var kept []string
	out := make([]byte, 4*maxOutlined)
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\n", "\n\t"), "\n") {
		if n := o.Line(out, []byte(line)); n > 0 {
			kept = append(kept, string(out[:n]))
		}
	}
	return strings.ReplaceAll(strings.Join(kept, "\n"), "\n\t", "\n")
}

func TestOutlineKeepsPlainWordsAndFrames(t *testing.T) {
	const stack = "\npanic({0x4a0?, 0x4e0})\n\t/go/x@v1.2.3/panic.go:860 +0x13a\nmain.(*cart[...]).add(...)\n\t/shop/token.go:12"
	for text, want := range map[string]string{
		"runtime error: index out of range [-5] with length 3 [recovered]":   "",
		"runtime error: slice bounds out of range [:5] with capacity 3":      "",
		"runtime error: invalid memory address or nil pointer dereference":   "",
		"interface conversion: interface {} is *main.Order, not []string":    "",
		"assignment to entry in nil map":                                     "",
		"open /etc/shop.yaml: no such file or directory":                     "open § no such file or directory",
		"dial tcp 10.0.0.7:5432: connect: connection refused":                "dial tcp § connect: connection refused",
		"wrong password:\nswordfish\n\ngoroutine 7 [running]:" + stack:       "wrong §" + stack,
		strings.Repeat("a ", maxOutlined) + "the password is\nswordfish now": strings.Repeat("a ", maxOutlined/2) + "§",
	} {
		if want == "" {
			want = text
		}
		if got := outlined(text); got != strings.ReplaceAll(want, "§", Mask) {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestOutlineKeepsNoWordThatTextMasks(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	var texts []string
	for _, pair := range leakyTexts {
		texts = append(texts, pair[0])
	}
	for _, carry := range carriers {
		for range 100 {
			texts = append(texts, carry(marker+randomText(r, `ab1  !"#$%&'()*+,-./:;<=>?@[\]^_{|}~`, r.IntN(6))+marker))
		}
	}
	for _, text := range texts {
		got, masked := outlined(text), Text(text)
		for word := range strings.FieldsSeq(got) {
			if word != Mask && !strings.Contains(masked, word) || strings.Contains(word, marker) {
				t.Errorf("%q keeps %q in %q", text, word, got)
			}
		}
	}
}

func FuzzOutline(f *testing.F) {
	for _, c := range leakyTexts {
		f.Add(c[0])
	}
	f.Add("\t)\n\t\n:\n\t:\n(\n()")
	f.Fuzz(func(_ *testing.T, text string) { outlined(text) }) // a panic in a dying process would cut its report short
}
