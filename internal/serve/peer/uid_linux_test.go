package peer

import (
	"errors"
	"testing"
)

func TestStandInUIDIsNobodys(t *testing.T) {
	const whole, container = "         0          0 4294967295\n", "     65534       1000          1\n"
	for _, c := range []struct {
		peer, own        uint32
		overflow, uidMap string
		want             bool
		wantErr          error
	}{
		{65534, 65534, "65534\n", whole, true, nil},
		{65534, 65534, "65534\n", container, false, ErrUnmapped},
		{65534, 65534, "", "", false, ErrUnmapped},
		{4242, 4242, "4242\n", container, false, ErrUnmapped},
		{65534, 1000, "65534\n", container, false, nil},
		{1000, 1000, "65534\n", container, true, nil},
		{0, 65534, "65534\n", container, true, nil},
	} {
		got, err := judge(c.peer, c.own, func() (uint32, bool) { return parseStandIn(c.overflow, c.uidMap) })
		if got != c.want || !errors.Is(err, c.wantErr) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
