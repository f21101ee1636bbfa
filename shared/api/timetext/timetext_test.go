package timetext_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/siltdb/silt/shared/api/timetext"
)

func TestParse(t *testing.T) {
	for want, texts := range map[string][]string{
		"2027-01-02T14:26:40Z": {
			"1798900000", "1798900000000", "1798900000000000", "1798900000000000000", "1.7989e9", "1.7989E+12", " 1798900000.\n",
			"2027-01-02T14:26:40Z", "2027-01-02t14:26:40z", "2027-01-02 14:26:40", "2027-01-02T15:26:40+01:00", "2027-01-02T15:26:40+0100",
			"2027-01-02 09:26:40-05", "2027-01-02 15:26:40 +01:00", "2027-01-02 14:26:40 UTC", "2027-01-02 15:26:40 +0100 CET",
			"2027/01/02 14:26:40", "02/Jan/2027:15:26:40 +0100", "Sat, 02 Jan 2027 14:26:40 GMT", "Sat, 02 Jan 2027 15:26:40 +0100",
		},
		"2027-01-02T14:26:40.123Z":       {"1798900000.123", "1798900000123", "2027-01-02 14:26:40,123"},
		"2027-01-02T14:26:40.000000001Z": {"1798900000000000001", "1798900000.000000001", "1798900000000.000001", "2027-01-02T14:26:40.000000001Z"},
		"2027-01-02T14:26:00Z":           {"2027-01-02 14:26", "2027-01-02T15:26+01:00"},
		"2027-01-02T00:00:00Z":           {"2027-01-02"},
	} {
		for _, text := range texts {
			got, ok := timetext.Parse(text)
			require.True(t, ok, text)
			require.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
		}
	}
}

func TestWhatIsNoTimeOrIsAmbiguous(t *testing.T) {
	for _, text := range []string{
		"", ".", "now", "-5", "1e400", "99999999999999999999", "1.2.3", "1798900000.123456789.5", "01/02/2027", "2027-02-30", "14:26:40", "2027-01-02 14:26:40 CST",
	} {
		_, ok := timetext.Parse(text)
		require.False(t, ok, text)
	}
}

func TestNanosSaturates(t *testing.T) {
	for year, want := range map[int]int64{1600: math.MinInt64, 1970: 0, 2300: math.MaxInt64} {
		nanos, exact := timetext.Nanos(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
		require.Equal(t, want, nanos)
		require.Equal(t, want == 0, exact)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1798900000.5", "1.7e9", "2027-01-02 14:26:40,123 +0100"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := timetext.Parse(text)
		if nanos, exact := timetext.Nanos(got); ok && exact {
			again, ok := timetext.Parse(time.Unix(0, nanos).UTC().Format(time.RFC3339Nano))
			require.True(t, ok && again.Equal(got))
		}
	})
}
