use List::Util qw(sum);
$| = 1;
sub burn { my $total = 0; $total += $_ for 1 .. $_[0]; return $total }
sub large { burn(sum(1000000, 500000)) }
sub Thing::small { burn(500000) }
sub thrower { die "expected" }
sub fails { thrower() }
sub compare { $_[0] <=> $_[1] }
sub main {
    my $reference = \&large;
    for (1 .. 10) {
        eval { fails() };
        my @sorted = sort { compare($a, $b) } 2, 1;
        $reference->();
        Thing->small;
    }
}
print "ready\n";
<STDIN>;
main();
