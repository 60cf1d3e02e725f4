unsafe extern "C" {
    safe fn sum_of_squares(count: i64) -> i64;
}

fn main() {
    println!("the sum is {}", sum_of_squares(1000));
}
