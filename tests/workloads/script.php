<?php
// usage: script.php MODE [SIZE], or as a request with ?seconds=S&megabytes=M

$truth = [];

function clock(): float
{
    $usage = getrusage();
    return $usage["ru_utime.tv_sec"] + $usage["ru_stime.tv_sec"]
        + ($usage["ru_utime.tv_usec"] + $usage["ru_stime.tv_usec"]) / 1e6;
}

function burn(float $seconds): float
{
    $start = clock();
    $sum = 0;
    do {
        for ($i = 0; $i < 20000; $i++) {
            $sum = ($sum + $i * 3) % 7; // the hot line
        }
    } while (clock() - $start < $seconds);
    return clock() - $start;
}

function witness(): void
{
    $GLOBALS["truth"][] = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    burn(0.03);
}

class Base
{
    public function inherited() { witness(); }
}

class Cart extends Base
{
    public function __construct() { witness(); }
    public static function create() { witness(); }
    public function __call($name, $arguments) { witness(); }
    public function closures() { array_map(function () { witness(); }, [1]); }
}

function innermost() { witness(); yield 1; witness(); }
function middle() { yield from innermost(); }
function outermost() { yield from middle(); }

function shapes(): void
{
    $cart = new Cart();
    Cart::create();
    $cart->inherited();
    $cart->unknown();
    $cart->closures();
    (fn() => witness())();
    (new class { public function anonymous() { witness(); } })->anonymous();
    foreach (outermost() as $ignored);
    (new Fiber(function () { witness(); }))->start();
    eval("witness();");
    file_put_contents("part.php", "<?php\nwitness();");
    require "./part.php";
    echo json_encode($GLOBALS["truth"]), "\n";
}

function large(float $size): float { return burn($size * 0.05); }

function small(float $size): float
{
    for ($start = clock(); clock() - $start < $size * 0.02;) {
        md5(str_repeat("x", 100000));
    }
    return clock() - $start;
}

function failures(float $size): float
{
    for ($start = clock(); clock() - $start < $size * 0.03;) {
        for ($i = 0; $i < 100; $i++) {
            try {
                array_map(fn() => throw new Exception(), [1]);
            } catch (Exception) {
            }
        }
    }
    return clock() - $start;
}

function shares(float $size): void
{
    $used = ["large" => 0, "small" => 0, "failures" => 0];
    for ($round = 0; $round < 10; $round++) {
        foreach (array_keys($used) as $name) {
            $used[$name] += $name($size);
        }
    }
    echo json_encode($used), "\n";
}

// Only a file's top level is freed while a request runs.
function recycle(): void
{
    for ($number = 0; $number < 40; $number++) {
        $file = sprintf("./made_%02d.php", $number);
        file_put_contents($file, "<?php burn(0.01);");
        include $file;
    }
}

function keep(int $megabytes): string { return str_repeat("x", $megabytes << 20); }

function memory(): void
{
    $GLOBALS["kept"] = keep(20);
    strlen(keep(10));
    echo json_encode([memory_get_usage(), memory_get_peak_usage()]), "\n";
    fgets(STDIN);
}

function deep(float $depth): void { $depth > 1 ? deep($depth - 1) : burn(1e9); }

if (PHP_SAPI != "cli") {
    strlen(keep($_GET["megabytes"]));
    echo json_encode([burn($_GET["seconds"]), memory_get_peak_usage()]);
} else {
    echo "ready\n";
    $argv[1] == "deep" || fgets(STDIN);
    $argv[1]((float) ($argv[2] ?? 0));
}
