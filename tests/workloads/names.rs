mod shapes {
    pub struct Grid;

    impl Grid {
        #[inline(never)]
        pub fn solve(&self) {
            let start = std::time::Instant::now();
            while start.elapsed().as_millis() < 300 {}
        }
    }
}

fn main() {
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    shapes::Grid.solve();
}
