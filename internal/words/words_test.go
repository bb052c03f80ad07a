package words

import "testing"

func TestWording(t *testing.T) {
	items := []string{"a", "b", "c"}
	for want, got := range map[string]string{
		"999":             Number(999),
		"-123,456":        Number(-123456),
		"1 row":           Count(1, "row"),
		"1,000 rows":      Count(1000, "row"),
		"1.00GiB":         Size(1<<30 - 1),
		"1.25s":           Duration(1_250_000_000),
		"a, b and 1 more": List(items, 2),
		"a, b and c":      List(items, 3),
		`a\x1b[2J\n`:      Printable("a\x1b[2J\n"),

		"pgx.(*Conn).Query (conn.go:7)": Frame{Func: "github.com/jackc/pgx/v5.(*Conn).Query", File: "/m/conn.go", Line: 7}.String(),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
